// The server's time. The browser's clock may be wrong, and every time that a page shows comes from the server.

// A Date header has whole seconds and takes a while to arrive, so it cannot tell of a smaller error.
const tolerance = 2000;

let offset = 0;

/** now is Date.now() by the server's clock. */
export const now = () => Date.now() + offset;

/** syncClock takes the Date header of a reply. */
export function syncClock(header) {
  const error = Date.parse(header) - now();
  if (Math.abs(error) > tolerance) offset += error;
}
