// The assistant's panel beside the page.

/** @import { Values } from "../data/types.js" */
/** @import { Audience } from "./loop.js" */
import { sentence } from "../data/api.js";
import { navigation } from "../shell/router.js";
import { button, deliberate, submitButton } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { empty, faint, notice } from "../ui/page.js";
import { callView } from "./call.js";
import { converse, MOST_STEPS, parsed, question, REFUSED } from "./loop.js";
import { recall, remember } from "./memory.js";
import { prose } from "./prose.js";

/** Below this width the panel covers the page. The style sheet has the same figure. */
const COVERS = matchMedia("(max-width: 1100px)");

/** @param {string} model */
export function assistantPanel(model) {
  const kept = recall();
  let { messages } = kept;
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
  const [send, stop] = [submitButton("Send"), deliberate(button("Stop", () => turn?.abort()))];
  const form = h("form", {}, input, send, stop);
  const header = h("header", {}, h("h2", {}, "Assistant ", faint(model)), [
    button("New conversation", startAgain, { icon: "plus", look: "quiet", bare: true }),
    button("Close the assistant", toggle, { icon: "close", look: "quiet", bare: true }),
  ]);
  const node = h("aside", { class: "assistant", "aria-label": "Assistant", hidden: true }, header, log, form);

  const keep = () => remember(messages, !node.hidden);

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
    /** It is kept with the last message. @param {Parameters<typeof notice>[0]} tone @param {string} said */
    function tell(tone, said) {
      (own[own.length - 1].notices ??= []).push([tone, said]);
      keep();
      add(notice(tone, said));
    }
    /** @type {Audience} */
    const audience = {
      say() {
        const place = h("div");
        return (said) => {
          const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
          fill(place, prose(said));
          if (!place.isConnected) add(place);
          else if (follows) log.scrollTo({ top: log.scrollHeight });
        };
      },
      warn: (warning) => tell("warning", warning),
      keep,
      call(name, args) {
        const view = callView(name, args);
        add(view.node);
        return view;
      },
    };
    if (!own.length) fill(log);
    own.push(question(text));
    keep();
    add(h("p", { class: "asked" }, text));
    setTurn(running);
    try {
      const finished = await converse(own, audience, running.signal);
      if (!finished) tell("info", `Stopped after ${MOST_STEPS} steps. Send a message to let it go on.`);
    } catch (error) {
      if (running.signal.aborted) tell("info", "Stopped.");
      else tell("problem", sentence(error));
    }
    if (turn === running) setTurn(undefined);
  }

  function startAgain() {
    turn?.abort();
    messages = [];
    keep();
    setTurn(undefined);
    fill(log, welcome());
    input.focus();
  }

  function toggle() {
    node.hidden = !node.hidden;
    document.body.classList.toggle("assisted", !node.hidden);
    keep();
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
  if (messages.length)
    fill(
      log,
      messages.map((message, at) => [earlier(messages, at), noticesAfter(message)]),
    );
  node.hidden = !kept.isOpen || COVERS.matches;
  document.body.classList.toggle("assisted", !node.hidden);
  requestAnimationFrame(() => log.scrollTo({ top: log.scrollHeight }));
  return { node, toggle };
}

/** A message from before the page was loaded. @param {Values[]} messages @param {number} at */
function earlier(messages, at) {
  const { role, content, tool_calls: calls = [] } = messages[at];
  if (role !== "assistant") return role === "user" && h("p", { class: "asked" }, content);
  const views = calls.map((/** @type {Values} */ call, /** @type {number} */ place) => {
    const view = callView(call.function.name, parsed(call.function.arguments));
    const result = JSON.parse(messages[at + 1 + place].content);
    const failure = result.error === REFUSED.error ? "refused" : result.proposal_id ? "proposed" : "failed";
    view.end(result.error ? failure : result.dry_run ? "previewed" : "done", result);
    return view.node;
  });
  return [content && prose(content), views];
}

/** @param {Values} message */
const noticesAfter = ({ notices = [] }) =>
  notices.map((/** @type {Parameters<typeof notice>} */ said) => notice(...said));

const welcome = () =>
  empty(
    "assistant",
    "Ask about your data",
    "It reads what you may read. Before it changes anything, it shows you what and asks.",
  );
