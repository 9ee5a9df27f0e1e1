// The token lives in this tab's sessionStorage and travels only in a header. With no cookie,
// another site's request carries no credential.

const item = 'tierq.token';

export const session = {
  /** The reply to /v1/whoami, or null before sign-in. */
  identity: null,

  get token() {
    return sessionStorage.getItem(item);
  },

  begin(token) {
    sessionStorage.setItem(item, token);
  },

  end() {
    sessionStorage.removeItem(item);
    this.identity = null;
  },
};

/** can decides what is offered. The server decides what is allowed. */
export function can(scope) {
  const {operator, scopes} = session.identity;
  return operator || scopes.includes(scope) || scopes.includes('admin') || (scope === 'metrics' && (scopes.includes('read') || scopes.includes('server-metrics')));
}

/** canManageKeys is false for a key with a prefix, which could otherwise make one without it. */
export const canManageKeys = () => can('admin') && !session.identity.prefix;

/** canSee reports whether a queue is within the key's prefix. */
export const canSee = queue => queue.startsWith(session.identity.prefix ?? '');
