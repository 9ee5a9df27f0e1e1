// Living within a tenant's quota of requests a second, which the console shares with producers and consumers.

const mostTries = 6;
const remembered = 120_000;

let line = Promise.resolve();
let refusedAt = -Infinity;

/** isThrottled reports whether the quota has refused a request lately. */
export const isThrottled = () => performance.now() - refusedAt < remembered;

/** paced repeats a call that the quota refuses, which has changed nothing. Refused calls wait in line, so that each gets a turn. */
export async function paced(call) {
  for (let tries = 1; ; tries++) {
    try {
      return await call();
    } catch (problem) {
      if (problem.quota !== 'tenant_requests' || tries === mostTries) throw problem;
      refusedAt = performance.now();
      await (line = line.then(() => new Promise(resolve => setTimeout(resolve, 1000 * problem.retryAfter))));
    }
  }
}
