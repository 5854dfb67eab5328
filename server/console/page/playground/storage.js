// Chats outlive a reload. Each belongs to one key, and only one tab writes to it.
// With images they are too large for localStorage.

import { randomName, ROOT } from "../lib/api.js";
import { owner } from "../lib/server.js";

export const MOST_CHATS = 30;
const STORE = "chats";
const TAB = `toolwire.chat ${ROOT}`;
const VERSION = 2;
let [opened, isForgotten] = [null, false];

// The name lies in the tab's storage only between two pages, since a duplicate would inherit it.
const tabsName = sessionStorage.getItem(TAB) ?? randomName();
sessionStorage.removeItem(TAB);
addEventListener("pagehide", () => sessionStorage.setItem(TAB, tabsName));
addEventListener("pageshow", () => sessionStorage.removeItem(TAB));

/** `use` gets the store, a function that gives a chat's place in it, and the range of them all. */
async function inStore(mode, use) {
  opened ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("toolwire");
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const [database, whose] = await Promise.all([opened, owner]);
  const transaction = database.transaction(STORE, mode);
  const placeOf = (name) => [ROOT, whose, name];
  const range = IDBKeyRange.bound(placeOf(""), placeOf([]));
  const request = use(transaction.objectStore(STORE), placeOf, range);
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request?.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export function saveChat(state, name = tabsName) {
  const entry = { version: VERSION, name, saved: Date.now() / 1000, state };
  return inStore("readwrite", (store, placeOf) => !isForgotten && store.put(entry, placeOf(name)));
}

export const deleteChats = (chats) =>
  inStore("readwrite", (store, placeOf) =>
    chats.forEach(({ name }) => store.delete(placeOf(name))),
  );

/** All but this tab's, the newest first. Those beyond the limit are deleted. */
export async function otherChats() {
  const all = await inStore("readonly", (store, _, range) => store.getAll(range));
  const others = all.filter(({ name }) => name !== tabsName).sort((a, b) => b.saved - a.saved);
  await deleteChats(others.splice(MOST_CHATS));
  return others;
}

/** A new tab begins with a copy of the latest. */
export async function loadChat() {
  const own = await inStore("readonly", (store, placeOf) => store.get(placeOf(tabsName)));
  return (own ?? (await otherChats())[0])?.state ?? (await chatOfVersion1());
}

/** It does not say whose it is, so it opens only where there are no keys. */
async function chatOfVersion1() {
  const { state } = (await inStore("readonly", (store) => store.get(ROOT))) ?? {};
  if (!state || (await owner)) return null;
  const { continue_final_message, add_generation_prompt, ...options } = state.options;
  await saveChat({ ...state, options });
  await inStore("readwrite", (store) => store.delete(ROOT));
  return { ...state, options };
}

/** Nothing is saved after this, though a reply may still be streaming. */
export function forgetChats() {
  isForgotten = true;
  return inStore("readwrite", (store, _, range) => [store.delete(range), store.delete(ROOT)]);
}
