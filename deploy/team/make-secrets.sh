#!/bin/sh
# Write new random keys and passwords into secrets/ and .env. It replaces none.
set -euC
cd "$(dirname "$0")"
random() { openssl rand -hex 24; }
store=$(random) grafana=$(random) prometheus=$(random)

# The containers' users must read the files, so it is the folder that keeps others out.
mkdir -m 700 secrets
umask 022
mkdir secrets/keys
cat > secrets/keys/keys.yaml <<KEYS
platform: {key: $(random), admin: true}
developers: {key: $(random)}
search-team: {key: $(random), models: [helper, embedder], tokens-per-minute: 200000}
prometheus: {key: $prometheus, admin: true, models: []}
KEYS
printf %s "$prometheus" > secrets/prometheus-key
printf %s "$store" > secrets/store-password
printf %s "$grafana" > secrets/grafana-password
umask 077
printf 'STORE_PASSWORD=%s\nGRAFANA_PASSWORD=%s\n' "$store" "$grafana" > .env
