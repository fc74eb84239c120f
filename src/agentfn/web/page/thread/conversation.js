// The open thread: keeping it in step with the server, and what a person does in it.

import { Offline, Refusal, changesOf, isUnderWay, request } from "../api.js";
import { messageOf } from "../composer/composer.js";
import { byId, randomId, sleep } from "../dom.js";
import { activityOf, questionBeforeRetry } from "./ending.js";
import { askedBy, takeTyped } from "./question.js";
import { keepRoom, scrollTo, scrollToEnd } from "./scrolling.js";
import { Turns } from "./turns.js";

const CANNOT_GO_ON = "The turn could not go on, and the server's log says why. Answer again to retry.";

const unlessMissing = (error) => (error.status === 404 ? null : Promise.reject(error));

export class Conversation {
  isLoaded = false;
  listedStatus; // of the thread, on whichever branch
  #lastRun; // of the thread, on whichever branch
  #closed = new AbortController();
  #followed = new Set();
  #loads = 0;
  #writes = 0; // while this page starts a turn, what a poll finds may be out of date
  #asked = new Map(); // the calls, by the ids of the questions that they show
  #answering = new Set();
  #unconfirmed = new Set(); // the questions whose answers may have arrived
  #frame = null;

  /**
   * `through` is a run on the branch to show, if that may not be the latest.
   * `host` has `changed()`, `complain(error)` and `edit(part)`, and `inspect` and `dropped` for a turn.
   */
  constructor(agent, id, through, host) {
    Object.assign(this, { agent, id, through, host });
    this.turns = new Turns({
      edit: host.edit,
      inspect: host.inspect,
      answer: (id, value) => this.#answer(id, value),
      retry: (turn) => this.#retry(turn),
      showBranch: (runId, turn) => this.showBranch(runId, turn),
    });
  }

  get latest() {
    return this.turns.all.at(-1);
  }

  get hasTurns() {
    return Boolean(this.#lastRun);
  }

  get isOnLatestBranch() {
    return !this.through || !this.isLoaded;
  }

  get activity() {
    return this.latest ? activityOf(this.latest) : "";
  }

  /** Whether the thread has the message with this id. */
  has(id) {
    return this.turns.all.some(({ parts }) => parts[0].id === id);
  }

  close() {
    this.#closed.abort();
  }

  /** Loads the thread, if `list()` shows that other windows or clients have changed it. */
  async catchUp(list) {
    const stateOf = ({ run_id: runId, seq, status } = {}) =>
      [runId, status === "running" ? status : seq].join();
    const known = stateOf(this.latest);
    const { listed, mayBeOlder } = await list();
    const { latest } = this;
    this.listedStatus = listed?.status;
    if (this.isLoaded && (this.#writes || known !== stateOf(latest))) return;
    const isFollowed = latest?.status === "running" && !document.hidden;
    // The list has no `seq` for a run that has been pruned.
    const isCurrent = listed
      ? listed.last_run === this.#lastRun &&
        (this.through || isFollowed || [null, latest?.seq].includes(listed.seq))
      : mayBeOlder || !latest;
    const isStale = latest?.isDropped || (listed?.status === "running" && latest?.status === "paused");
    const isBusyUnseen = document.hidden && listed?.status === "running";
    if (this.isLoaded && (isBusyUnseen || (isCurrent && !isStale))) return;
    const sought = !this.isLoaded && this.through;
    if ((await this.#load(listed || mayBeOlder)) && sought) await this.#reveal(sought);
  }

  /** Draws the turns that differ from the server's. False if a later load overtakes it. */
  async #load(isStored) {
    const [signal, number] = [this.#closed.signal, ++this.#loads];
    const read = (query) => request([this.agent, "threads", this.id], { query, signal }).catch(unlessMissing);
    const orLatest = (error) => (error.status === 422 ? read("") : Promise.reject(error));
    const query = this.through ? `?turn=${encodeURIComponent(this.through)}` : "";
    const { turns = [], last_run: lastRun } = (isStored && (await read(query).catch(orLatest))) || {};
    await this.turns.drawn;
    signal.throwIfAborted();
    if (number !== this.#loads) return false;
    const isSame = (turn, shown) => turn?.run_id === shown?.run_id && !shown.isDropped;
    const isUnchanged = (turn, shown) =>
      isSame(turn, shown) && turn.status === shown.status && turn.seq === shown.seq;
    const shown = this.turns.all;
    let kept = 0;
    while (kept < shown.length && isUnchanged(turns[kept], shown[kept])) kept++;
    // The latest turn catches up through its stream, so that what a person is doing in it stays as it is.
    const goesOn = kept === turns.length - 1 && isUnderWay(shown[kept]) && isSame(turns[kept], shown[kept]);
    if (goesOn && !document.hidden) kept++;
    for (const [place, turn] of shown.slice(0, kept).entries()) {
      if (`${turn.branches}` !== `${turns[place].branches}`)
        this.turns.drawBranches(turn, turns[place].branches);
    }
    this.turns.replace(kept, turns.slice(kept), signal).forEach(this.host.dropped);
    [this.#lastRun, this.isLoaded] = [lastRun, true];
    if (this.latest?.run_id === lastRun) this.through = null;
    if (goesOn && !document.hidden) this.#goOn();
    else if (this.latest) this.#follow(this.latest);
    this.#changed();
    return true;
  }

  /** Shows the branch through a run, or the latest. The switch on the turn `from` stays where it is. */
  async showBranch(runId, from) {
    const [top, before] = [from?.switch.getBoundingClientRect().top, this.through];
    const pressed = from && document.activeElement.ariaLabel;
    this.through = runId;
    this.#asked.clear();
    if (from) keepRoom();
    try {
      if (!(await this.#load(true))) return;
    } catch (error) {
      this.through = before;
      return this.host.complain(error);
    }
    if (!from) return void [scrollToEnd(), byId("message").focus()];
    const turn = await this.#reveal(runId, top);
    const buttons = [...(turn?.switch.querySelectorAll("button:enabled") ?? [])];
    (buttons.find(({ ariaLabel }) => ariaLabel === pressed) ?? buttons[0])?.focus({ preventScroll: true });
  }

  async #reveal(runId, topOfSwitch) {
    await this.turns.drawn;
    const turn = this.turns.all.find((each) => each.run_id === runId);
    if (turn?.element) scrollTo(topOfSwitch === undefined ? turn.element : turn.switch, topOfSwitch);
    return turn;
  }

  /**
   * Steers the running turn, or starts one. `attempt` has an `id`, the id of the message that it `replaces`,
   * and the `runId` that it has tried to steer before, which `steered` notes. That is null if it did not.
   */
  async send(message, { id, replaces, runId, steered = () => {} }) {
    const isRunning = this.latest?.status === "running";
    const body = { ...message, request_id: id };
    if (!this.#closed.signal.aborted) scrollToEnd();
    if (runId === undefined) steered((runId = isRunning && !replaces ? this.latest.run_id : null));
    if (runId && (await this.#steer(runId, body))) return;
    steered(null);
    this.#writes++;
    try {
      const after = this.isOnLatestBranch || replaces ? undefined : this.latest.run_id;
      Object.assign(body, { thread: this.id, message_id: replaces ?? id, after });
      const start = () => request([this.agent, "runs"], { body });
      // An edit stops the running turn only once it is known that this is not the edit's own.
      const started = await start().catch((error) =>
        error.status === 409 && isRunning && replaces ? this.stop().then(start) : Promise.reject(error),
      );
      // The message is stored now, so what fails from here on is for the next poll to make up.
      this.#lastRun ??= "unknown";
      this.through = null;
      await this.#append(started).catch(() => {});
      this.host.changed();
    } finally {
      this.#writes--;
    }
  }

  /** False if the turn has ended meanwhile. */
  async #steer(runId, body) {
    const { sent } = await request([this.agent, "runs", runId, "send"], { body });
    if (
      !sent &&
      this.latest?.run_id === runId &&
      (await request([this.agent, "runs", runId])).status === "paused"
    ) {
      throw new Error("the turn has just paused. Answer it, or send again to refuse what waits.");
    }
    return sent;
  }

  async #append({ run_id: runId, previous_run: previous }) {
    const signal = this.#closed.signal;
    if (previous !== (this.latest?.run_id ?? null) || isUnderWay(this.latest)) return this.#load(true);
    const number = ++this.#loads;
    const turn = await request([this.agent, "runs", runId], { signal });
    await this.turns.drawn;
    if (number !== this.#loads || signal.aborted) return;
    this.#lastRun = runId;
    this.turns.replace(this.turns.all.length, [turn], signal);
    this.#follow(turn);
    this.#changed();
  }

  #retry(turn) {
    const [first, question] = [turn.parts[0], questionBeforeRetry(turn)];
    if (this.#writes || (question && !confirm(question))) return;
    byId("message").focus();
    this.host.complain(null);
    this.send(messageOf(first), { id: randomId(), replaces: first.id }).catch(this.host.complain);
  }

  async stop() {
    await request([this.agent, "threads", this.id, "abort"], { body: {} });
    this.#goOn();
  }

  async #answer(id, answer) {
    const body = { answers: { [id]: answer } };
    this.#answering.add(id);
    try {
      const { answered } = await request([this.agent, "runs", this.latest.run_id, "answer"], { body });
      const typed = takeTyped(id);
      if (answered.length) this.host.complain(null);
      else this.#tellOfLoss("That call had ended or been answered, and the first answer counts.", typed);
    } catch (error) {
      if (error instanceof Offline) this.#unconfirmed.add(id);
      throw error;
    } finally {
      this.#answering.delete(id);
    }
    this.#goOn();
  }

  #tellOfLoss(what, typed) {
    const words = typed.filter((each) => typeof each === "string").map((each) => `“${each}”`);
    const unsent = words.length ? ` What you had typed was not sent: ${words.join(", ")}` : "";
    this.host.complain(new Error(what + unsent));
  }

  /** A question that goes away while the person is answering it does not go without a word. */
  #changed() {
    const parts = isUnderWay(this.latest) ? this.latest.parts.filter(askedBy) : [];
    const asked = new Map(parts.map((part) => [askedBy(part), part]));
    for (const [id, { name }] of this.#asked) {
      const typed = asked.has(id) || this.#answering.has(id) ? [] : takeTyped(id);
      if (!typed.length) continue;
      if (!this.#unconfirmed.has(id)) this.#tellOfLoss(`The call of ${name} no longer waits.`, typed);
      else this.host.complain(new Error(`The call of ${name} has its answer, which may be yours.`));
    }
    this.#asked = asked;
    this.host.changed();
  }

  #goOn() {
    const turn = this.latest;
    if (this.#closed.signal.aborted || !turn) return;
    if (turn.status === "paused") turn.status = "running";
    this.turns.drawEnding(turn);
    this.#follow(turn);
    this.host.changed();
  }

  async #follow(turn) {
    if (turn.status !== "running") return;
    // An answer may come just as the stream reports the pause, so that stream is then opened again.
    if (this.#followed.has(turn)) return void (turn.mustReopen = true);
    this.#followed.add(turn);
    while (turn.status === "running" && !turn.isDropped && !this.#closed.signal.aborted) {
      turn.mustReopen = false;
      // A browser has only six connections to a host, so a tab that is out of sight holds no stream.
      if (!document.hidden) await this.#read(turn);
      if (turn.mustReopen) turn.status = "running";
      else if (turn.status === "running") await sleep(document.hidden ? 300 : 1000);
    }
    this.#followed.delete(turn);
  }

  async #read(turn) {
    const over = new AbortController();
    document.addEventListener("visibilitychange", () => over.abort(), { signal: over.signal });
    const signal = AbortSignal.any([this.#closed.signal, over.signal]);
    try {
      for await (const { id, changes } of changesOf(this.agent, turn.run_id, turn.seq, signal)) {
        if (turn.isDropped) break;
        for (const change of changes) this.turns.apply(turn, change);
        turn.seq = id;
        if (changes[0].type === "error") {
          turn.isDropped = true;
          if (turn.parts.some(askedBy)) this.host.complain(new Error(CANNOT_GO_ON));
        }
        this.drawSoon();
      }
    } catch (error) {
      if ([404, 410].includes(error.status)) turn.isDropped = true; // the next poll loads what is left of it
      if (!(error instanceof Offline || error instanceof Refusal || signal.aborted)) throw error;
    } finally {
      over.abort();
    }
  }

  drawSoon() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (this.#closed.signal.aborted) return;
      this.turns.drawStale();
      this.#changed();
    });
  }
}
