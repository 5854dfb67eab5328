"""Stand-ins on loopback for Hugging Face, ModelScope and S3, each with one model: `NAME`."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

NAME = "acme/model"
_COMMIT = "1" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        files = {path.name: path for path in self.server.folder.iterdir()}
        answer = self.server.answer(url.path, query, files)
        if isinstance(answer, Path):
            body = answer.read_bytes()
        else:
            body = (answer if isinstance(answer, str) else json.dumps(answer or {})).encode()
        self.send_response(404 if answer is None else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", _COMMIT)
        if answer is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


def _hugging_face(path, query, files):
    if path.startswith(f"/{NAME}/resolve/"):
        return files.get(path.split("/", 5)[5])
    contents = {name: file.read_bytes() for name, file in files.items()}
    facts = [(name, len(data), hashlib.sha1(data).hexdigest()) for name, data in contents.items()]
    if path.startswith(f"/api/models/{NAME}/tree/"):
        listed = [{"type": "file", "path": n, "size": size, "oid": oid} for n, size, oid in facts]
        return listed if path.count("/") == 6 else None
    if path.startswith(f"/api/models/{NAME}"):
        return {"id": NAME, "sha": _COMMIT, "siblings": [{"rfilename": name} for name in files]}
    return None


def _modelscope(path, query, files):
    listed = [
        {"Type": "blob", "Name": name, "Path": name, "Size": len(data), "Revision": _COMMIT}
        | {"Sha256": hashlib.sha256(data).hexdigest()}
        for name, data in ((name, file.read_bytes()) for name, file in files.items())
    ]
    revisions = {"Branches": [{"Revision": "master", "CreatedAt": 1}], "Tags": []}
    data = {
        "": {"Name": NAME},
        "/repo/files": {"Files": listed},
        "/revisions": {"RevisionMap": revisions},
    }.get(path.removeprefix(f"/api/v1/models/{NAME}"))
    if path.endswith("/repo"):
        return files.get(query["FilePath"])
    return data and {"Code": 200, "Success": True, "Message": "success", "Data": data}


def _s3(path, query, files):
    if "list-type" not in query:
        return files.get(path.removeprefix(f"/{NAME}/"))
    keys = (f"<Contents><Key>{NAME.partition('/')[2]}/{name}</Key></Contents>" for name in files)
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{''.join(keys)}</ListBucketResult>"


@contextmanager
def hub(kind, folder, home):
    """Gives the environment in which clients use it, and reach nothing else."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer = {"huggingface": _hugging_face, "modelscope": _modelscope, "s3": _s3}[kind]
        server.folder, url = folder, f"http://127.0.0.1:{server.server_port}"
        proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                **proxies,
                **{name.upper(): value for name, value in proxies.items()},
                **dict.fromkeys(["HF_ENDPOINT", "MODELSCOPE_ENDPOINT", "AWS_ENDPOINT_URL"], url),
                **dict.fromkeys(
                    ["HF_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy"
                ),
                **dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "VLLM_ASSETS_CACHE"], str(home)),
                **dict.fromkeys(["MODELSCOPE_HOME", "MODELSCOPE_CACHE"], str(home)),
                "HF_HUB_OFFLINE": "0",
                "AWS_EC2_METADATA_DISABLED": "true",
                "MODELSCOPE_DOWNLOAD_INTRA_CLOUD": "0",
                "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING": "0",
                "VLLM_USE_MODELSCOPE": str(kind == "modelscope"),
            }
        finally:
            server.shutdown()
