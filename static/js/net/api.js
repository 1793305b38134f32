/** The server's REST routes. Every URL is relative, so the page works under any prefix. */

/** @import { Fault } from "../core/types.js" */

/** What a proxy answers when the server behind it is away. */
const GATEWAY_FAULTS = [502, 503, 504];

/** The server could not be reached; trying again later may work. */
export class Unreachable extends Error {
  constructor() {
    super("The server can’t be reached.");
  }
}

/** The server answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {Fault[] | string} detail
   * @param {number} [status]
   */
  constructor(detail, status) {
    const faults = Array.isArray(detail) ? detail : [{ field: "", msg: detail }];
    super(faults.map((fault) => fault.msg).join(" "));
    this.faults = faults;
    this.status = status;
  }
}

/**
 * @param {"GET" | "POST" | "DELETE"} method
 * @param {string} route What follows `api/`.
 * @param {object} [body]
 * @param {AbortSignal} [signal] Aborting it rejects the promise with its reason.
 * @returns {Promise<any>} The answer's JSON, or null if it has none.
 */
export async function call(method, route, body, signal) {
  /** @type {RequestInit} */
  const request = body
    ? { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }
    : { method, keepalive: method === "DELETE" };
  const [response, text] = await fetch(`api/${route}`, { ...request, signal })
    .then(async (answer) => /** @type {const} */ ([answer, await answer.text()]))
    .catch(() => {
      signal?.throwIfAborted();
      throw new Unreachable();
    });
  const json = text && response.headers.get("Content-Type")?.includes("json");
  const answer = json ? JSON.parse(text) : null;
  if (response.ok && (json || !text)) return answer;
  if (GATEWAY_FAULTS.includes(response.status) && !answer?.detail) throw new Unreachable();
  throw new Refusal(answer?.detail ?? `The server answered ${response.status}.`, response.status);
}

/** @type {(id: string) => string} */
export const runRoute = (id) => `runs/${encodeURIComponent(id)}`;

/**
 * Whether a run may yet get more rows.
 *
 * @type {(run: {status: string}) => boolean}
 */
export const isOpen = ({ status }) => ["queued", "running", "paused"].includes(status);
