// What a row of the timeline is called.

const KINDS = { step: "Model", tool: "Tool", agent: "Agent", note: "Summary" };

// For each thing that a turn may wait for: its kind, its name, and what the row's time covers.
const WAITS = {
  preparing: [
    "Start",
    "getting ready",
    "From the message's arrival until the turn's first event: setup, the wait for a worker, " +
      "any on_message hooks there, and getting the memory, the tools and the prompt.",
  ],
  screening: ["Hook", "", "The on_message hooks ran when the message arrived, before the turn was stored."],
  hook: ["Hook", "", "The hook's own time. An around_tool hook has a row before its tool, and one after."],
  retry: ["Wait", "before a retry", "From a failed model call until the work on the next attempt began."],
  rate_limit: ["Wait", "for the rate limit", "The request was held back by the model's own rate limit."],
  queue: ["Wait", "for an earlier call", "Calls on the same subject, such as one file, keep their order."],
  approval: ["Wait", "for approval", "From the request for approval until the turn had the answer."],
  form: ["Wait", "for a form", "From the form until the turn had the answer."],
  input: ["Wait", "for input()", "The cell has waited for a line."],
  external: ["Wait", "for a result", "Somebody else runs this tool, and the turn has paused for its result."],
  restart: [
    "Restart",
    "nothing recorded",
    "From the last event of an attempt that did not finish the run until another took it up. " +
      "What was cut off has no time, and a call that ran again has that of its second run.",
  ],
  earlier: ["Earlier call", "", "This turn has first ended a call of the turn before, where it is shown."],
};
const ANSWERS = ["approval", "form", "input", "external"];

export function labelOf(part) {
  if (part.is_fork) return { kind: "Fork", name: part.text?.slice(0, 300) || part.name, tone: "agent" };
  if (part.kind !== "wait")
    return { kind: KINDS[part.kind], name: part.details.model ?? part.name ?? "", tone: part.kind };
  const [kind, name, meaning] = WAITS[part.name] ?? ["Wait", part.name, ""];
  const whole = [name, part.text].filter(Boolean).join(" of ");
  return { kind, name: whole, meaning, tone: ANSWERS.includes(part.name) ? "answer" : "wait" };
}
