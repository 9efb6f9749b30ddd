// The assistant's panel beside the page. A conversation lasts until the tab is loaded again.

/** @import { Values } from "../data/types.js" */
/** @import { Audience } from "./loop.js" */
import { sentence } from "../data/api.js";
import { navigation } from "../shell/router.js";
import { button, submitButton } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { empty, faint, notice } from "../ui/page.js";
import { callView } from "./call.js";
import { converse, MOST_STEPS } from "./loop.js";
import { prose } from "./prose.js";

/** Below this width the panel covers the page. The style sheet has the same figure. */
const COVERS = matchMedia("(max-width: 1100px)");

/** @param {string} model */
export function assistantPanel(model) {
  /** @type {Values[]} */
  let messages = [];
  /** @type {AbortController | undefined} */
  let turn;
  /** @type {Element | null} */
  let opener = null;

  const log = h("div", { class: "conversation", role: "log", "aria-label": "Conversation", tabindex: 0 }, welcome());
  const input = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    placeholder: "Ask about the records, or for a change",
  });
  const [send, stop] = [submitButton("Send"), button("Stop", () => turn?.abort())];
  const form = h("form", {}, input, send, stop);
  const header = h("header", {}, h("h2", {}, "Assistant ", faint(model)), [
    button("New conversation", startAgain, { icon: "plus", look: "quiet", bare: true }),
    button("Close the assistant", toggle, { icon: "close", look: "quiet", bare: true }),
  ]);
  const node = h("aside", { class: "assistant", "aria-label": "Assistant", hidden: true }, header, log, form);

  /** @param {AbortController | undefined} running */
  function setTurn(running) {
    turn = running;
    if ([send, stop].some((control) => control === document.activeElement)) input.focus();
    [send.hidden, stop.hidden] = [Boolean(turn), !turn];
    log.classList.toggle("working", Boolean(turn));
  }

  /** @param {string} text */
  async function ask(text) {
    const [own, running] = [messages, new AbortController()];
    /** A turn that ends after the conversation was cleared shows nothing. @param {HTMLElement} entry */
    function add(entry) {
      if (own !== messages) return;
      log.append(entry);
      log.scrollTo({ top: log.scrollHeight });
    }
    /** @type {Audience} */
    const audience = {
      say: (said) => add(prose(said)),
      call(name, args) {
        const view = callView(name, args);
        add(view.node);
        return view;
      },
    };
    if (!own.length) fill(log);
    own.push({ role: "user", content: text });
    add(h("p", { class: "asked" }, text));
    setTurn(running);
    try {
      const finished = await converse(own, audience, running.signal);
      if (!finished) add(notice("info", `Stopped after ${MOST_STEPS} steps. Send a message to let it go on.`));
    } catch (error) {
      add(running.signal.aborted ? notice("info", "Stopped.") : notice("problem", sentence(error)));
    }
    if (turn === running) setTurn(undefined);
  }

  function startAgain() {
    turn?.abort();
    messages = [];
    setTurn(undefined);
    fill(log, welcome());
    input.focus();
  }

  function toggle() {
    node.hidden = !node.hidden;
    document.body.classList.toggle("assisted", !node.hidden);
    if (!node.hidden) opener = document.activeElement;
    const next = node.hidden ? opener : input;
    if (next instanceof HTMLElement) next.focus();
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const text = input.value.trim();
    if (!text || turn) return;
    input.value = "";
    void ask(text);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  node.addEventListener("keydown", (event) => event.key === "Escape" && toggle());
  navigation.addEventListener("leave", () => COVERS.matches && !node.hidden && toggle());
  setTurn(undefined);
  return { node, toggle };
}

const welcome = () =>
  empty(
    "assistant",
    "Ask about your data",
    "It reads what you may read. Before it changes anything, it shows you what and asks.",
  );
