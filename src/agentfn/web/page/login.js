// The token: from a link, or from the dialog that opens when the server asks for one.

import { Offline, tryToken } from "./api.js";
import { byId, showProblem } from "./dom.js";

const WRONG = "The server does not accept that token. Use the link that it printed when it last started.";

let given = null; // until the server has been asked

/** `text` is a token, or anything that holds the link. */
export function giveToken(text) {
  const [inLink] = text.match(/(?<=[#&]token=)[^\s&]*/) ?? [];
  given = inLink === undefined ? text.trim() : new URLSearchParams(`token=${inLink}`).get("token");
}

/** Asks the server about the token that was given last, if there is one. */
export async function checkToken() {
  const [token, problem] = [given, byId("login-problem")];
  if (token === null) return;
  try {
    const isRight = /^[!-~]+$/.test(token) && (await tryToken(token));
    showProblem(problem, isRight ? null : new Error(WRONG));
  } catch (error) {
    showProblem(problem, error);
    if (error instanceof Offline) throw error;
  }
  if (given === token) given = null;
}

export function onLogin(connect) {
  byId("login").onsubmit = (event) => {
    event.preventDefault();
    giveToken(byId("token").value);
    byId("token").select();
    connect();
  };
  byId("login").onclose = () => {
    byId("token").value = "";
    showProblem(byId("login-problem"), null);
  };
}
