// The items, their history, and keeping them in step with the server. An action is a list of {id, before, after}.

const POLL = 1000; // milliseconds
const token = new URLSearchParams(location.search).get("token");

export const ask = (path, query = {}, options = {}) =>
  fetch(`${path}?${new URLSearchParams({ token, ...query })}`, options);

export class Labels extends EventTarget {
  items = new Map();
  undoable = [];
  redoable = [];
  unsent = [];
  fault = ""; // why nothing can be saved now
  warning = "";
  #revision = 0;
  #busy = false;

  /** Unsent actions wait in the browser's storage under `identity`, for any tab that can reach a server. */
  constructor(identity) {
    super();
    this.key = `astro_cgo unsent ${identity}`;
    addEventListener("pagehide", () => this.#shelve());
    setInterval(() => this.sync(), POLL);
  }

  /** Replace an item, add one if `id` is null, or delete one if `after` is. Returns its id. */
  change(id, after, before = this.items.get(id) ?? null) {
    id ??= 2 ** 32 + Math.floor(Math.random() * 2 ** 47);
    if (after) after = { ...after, origin: !before || before.origin === "added" ? "added" : "edited" };
    const action = [{ id, before, after }];
    if (this.#perform(action)) {
      this.undoable.push(action);
      this.redoable = [];
      this.#announce();
    }
    return id;
  }

  undo = () => this.#reverse(this.undoable, this.redoable);
  redo = () => this.#reverse(this.redoable, this.undoable);

  #reverse(from, to) {
    const action = from.at(-1)?.map(({ id, before, after }) => ({ id, before: after, after: before }));
    if (!action || !this.#perform(action)) return;
    from.pop();
    to.push(action);
    this.#announce();
  }

  #perform(action) {
    if (this.fault) return false;
    for (const { id, after } of action) this.#set(id, after);
    this.warning = "";
    this.unsent.push(action);
    this.sync();
    return true;
  }

  #set(id, item) {
    if (item) this.items.set(id, item);
    else this.items.delete(id);
  }

  #announce(changed = true) {
    this.dispatchEvent(new CustomEvent("change", { detail: changed }));
  }

  #shelved() {
    return JSON.parse(localStorage.getItem(this.key) ?? "[]");
  }

  #shelve() {
    if (this.unsent.length) localStorage.setItem(this.key, JSON.stringify([...this.#shelved(), ...this.unsent]));
    this.unsent = [];
  }

  /** Send the unsent actions in order, and take in what other tabs have done. */
  async sync() {
    if (this.#busy) return;
    this.#busy = true;
    try {
      await this.#exchange(this.unsent[0]);
      this.unsent.unshift(...this.#shelved());
      localStorage.removeItem(this.key);
      while (this.unsent.length) await this.#exchange(this.unsent[0]);
      this.fault = "";
    } catch (error) {
      this.#shelve();
      const stopped = "The annotator has stopped. Run the same command again, and open the address that it prints.";
      this.fault = error.cause === "server" ? `Cannot save: ${error.message}.` : stopped;
      if (this.#shelved().length) this.fault += " This browser keeps your last change until then.";
    }
    this.#busy = false;
    this.#announce(false);
  }

  async #exchange(action) {
    const options = action ? { method: "POST", body: JSON.stringify(action) } : {};
    let response = await ask("/items", { since: this.#revision }, options);
    if (response.status === 409) {
      this.warning = "Another tab had changed that object, so your change was not made. Its state is shown now.";
    } else if (response.status === 400 || response.status === 413) {
      this.warning = await response.text();
      for (const { id, before } of action) this.#set(id, before);
      this.#announce();
      response = await ask("/items", { since: this.#revision });
    } else if (!response.ok) {
      throw new Error(await response.text(), { cause: response.status === 403 ? "token" : "server" });
    }
    const news = await response.json();
    if (action) this.unsent.shift();
    const pending = new Set(this.unsent.flat().map(({ id }) => id));
    for (const [id, item] of news.items) if (!pending.has(id)) this.#set(id, item);
    this.#revision = news.revision;
    if (news.items.length) this.#announce();
  }
}
