// What stays in view above the message box: the plan under way, and where the thread stands.

import { Offline, isUnderWay } from "../api.js";
import { byId, fill, h } from "../dom.js";
import { planList, progressOf } from "./drawings.js";

const ON_EARLIER_BRANCH = {
  running: "A turn is running on the latest one.",
  paused: "A turn waits for you on the latest one, and a message from here stops it.",
};

const [progress, steps] = [h("summary"), h("div")];
const plan = h("details.card.pinned", { hidden: true }, progress, steps);
const toLatest = h("button.link", { type: "button" }, "Show the latest");
const branch = h("p", { hidden: true }, " ", toLatest);
const trouble = h("p.problem", { hidden: true });
byId("notices").append(trouble, branch, plan);

let drawnPlan;

export function drawNotices(conversation) {
  const { latest, trouble: error, isLoaded } = conversation;
  branch.hidden = conversation.isOnLatestBranch;
  const standing = ON_EARLIER_BRANCH[conversation.listedStatus] ?? "A message goes on from here.";
  if (branch.firstChild.data !== `This is an earlier branch. ${standing} `)
    branch.firstChild.data = `This is an earlier branch. ${standing} `;
  toLatest.onclick = () => conversation.showBranch(null);
  // The banner speaks of a lost connection, and the dialog of a token.
  trouble.hidden = !(isLoaded && error) || error instanceof Offline || error.status === 401;
  const words = trouble.hidden
    ? ""
    : `This thread may be out of date. ${error.message} The page keeps trying.`;
  if (trouble.textContent !== words) trouble.textContent = words;

  const current = isUnderWay(latest) && latest.parts.findLast((part) => part.plan && !part.pane)?.plan;
  if (current === drawnPlan) return;
  drawnPlan = current;
  plan.hidden = !current?.length;
  if (plan.hidden) return void fill(steps);
  fill(progress, h("strong", {}, "Plan"), h("span.gist", {}, progressOf(current)));
  fill(steps, Object.assign(planList(current), { tabIndex: 0 }));
}
