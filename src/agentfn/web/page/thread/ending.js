// What stands under a turn: how it is getting on or has ended, and what can be done with it.

import { connection } from "../api.js";
import { asText, copyButton, count, dollars, h, refill } from "../dom.js";
import { hindranceOf } from "./call.js";

const ENDINGS = { aborted: "Stopped.", paused: "Paused until you answer. A new message refuses what waits." };
const WORK = {
  step: "Waiting for the model…",
  text: "Writing…",
  value: "Writing…",
  reasoning: "Reasoning…",
  retry: "Waiting to try the model again…",
  rate_limit: "Waiting for the rate limit…",
};
const EMPTY = "The model's reply was empty. Try again, or put your message another way.";

/** What a part is doing, in words, if it is at work. */
function workOf(part) {
  if (part?.status === "writing") return part.kind === "tool" ? `Calling ${part.name}…` : WORK[part.kind];
  if (part?.status !== "running" || hindranceOf(part)) return "";
  if (part.kind === "wait") return part.name === "hook" ? `Running ${part.text}…` : WORK[part.name];
  return { tool: `Running ${part.name}…`, note: part.text }[part.kind] ?? WORK[part.kind];
}

/** What a turn is doing, in words. */
export function activityOf({ status, parts, seq }) {
  if (status !== "running")
    return ENDINGS[status] ?? `The turn has ${status === "failed" ? "failed" : "ended"}.`;
  if (connection.isLost) return "The turn may be going on. Waiting for the server…";
  if (parts.some((part) => part.asks)) return "A cell waits for your input.";
  const asking = parts.findLast((part) => part.status === "asking");
  const idle = asking ? `Waiting for the approval of ${asking.name}…` : "Working…";
  return seq ? workOf(parts.findLast(workOf)) || idle : "Waiting for the turn to start…";
}

const isReply = (part) =>
  !part.pane && (part.kind === "value" || (part.kind === "text" && part.text?.trim()));

function endsEmpty({ status, parts }) {
  const { reply } = parts.findLast((part) => part.kind === "step" && !part.pane) ?? {};
  const says = (part) => part.reply === reply && (isReply(part) || part.kind === "tool");
  return status === "completed" && reply && !parts.some(says);
}

const queued = (text) =>
  h("div.user.queued", {}, h("span.muted", {}, "Queued"), h("div.bubble", {}, h("p", {}, text || "A file")));

/** `actions` has `inspect(turn)` and `retry(turn)`. */
export function drawEnding(turn, isLast, actions) {
  const { usage, cost, error = turn.error } = turn.details ?? {};
  const isRunning = turn.status === "running";
  const replies = () =>
    turn.parts.filter(isReply).map((part) => (part.kind === "value" ? asText(part.value) : part.text));
  const button = (label, act) => h("button.quiet", { onclick: () => act(turn) }, label);
  const paid = [usage && `${count(usage.total_tokens)} tokens`, cost && dollars(cost)].filter(Boolean);
  const tools = [
    button("Inspect", actions.inspect),
    !isRunning && turn.parts.some(isReply) && copyButton(() => replies().join("\n\n")),
    !isRunning && isLast && turn.parts[0]?.kind === "user" && button("Try again", actions.retry),
    !isRunning && h("span.muted", {}, paid.join(" · ")),
  ];
  refill(
    turn.ending,
    isRunning && (turn.queued ?? []).map(queued),
    isRunning && h("p.pulse.note", { ariaHidden: "true" }, activityOf(turn)),
    turn.status === "failed" && h("p.problem", {}, h("strong", {}, "The turn has failed. "), error),
    ENDINGS[turn.status] && h("p.note", {}, ENDINGS[turn.status]),
    endsEmpty(turn) && h("p.note", {}, EMPTY),
    h("div.tools", {}, tools),
  );
}

/** What a person should know before a turn runs again, as a question. Empty if there is nothing. */
export function questionBeforeRetry({ parts }) {
  const mayHaveRun = (part) =>
    part.kind === "tool" && !["writing", "asking", "waiting", "refused"].includes(part.status);
  const tools = [...new Set(parts.filter(mayHaveRun).map(({ name }) => name))];
  const warnings = [
    tools.length && `This turn has called ${tools.join(", ")}. That is not undone, and may happen again.`,
    parts.slice(1).some(({ kind }) => kind === "user") &&
      "The messages that have steered it are not sent again.",
  ].filter(Boolean);
  return warnings.length ? `${warnings.join(" ")} Try again?` : "";
}
