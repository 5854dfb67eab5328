// The conversation outlives a reload. With images it is too large for localStorage.

import { ROOT } from "../lib/api.js";

const STORE = "chats";
const VERSION = 1;
let opened = null;

async function inStore(mode, use) {
  opened ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("toolwire");
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = (await opened).transaction(STORE, mode);
  const request = use(transaction.objectStore(STORE));
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export const loadChat = async () => (await inStore("readonly", (store) => store.get(ROOT)))?.state;
export const saveChat = (state) =>
  inStore("readwrite", (store) => store.put({ version: VERSION, state }, ROOT));
export const forgetChat = () => inStore("readwrite", (store) => store.delete(ROOT));
