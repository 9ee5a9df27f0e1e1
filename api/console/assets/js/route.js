// The address holds all that a page shows, as #/path?parameters, so any view can be linked to.

/** route returns the path's segments and the parameters. */
export function route() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  return {segments: path.split('/').filter(Boolean), params: Object.fromEntries(new URLSearchParams(query))};
}

/** queryString leaves out the empty parameters, and repeats one whose value is a list. */
export function queryString(params) {
  const entries = Object.entries(params).flatMap(([name, values]) => [values].flat().map(value => [name, value]));
  const query = new URLSearchParams(entries.filter(([, value]) => value)).toString();
  return query && `?${query}`;
}

let tenantIsRefused = false;

/** refuseTenant says whether the address names a tenant that cannot be shown. Links then lead out of it. */
export function refuseTenant(refused) {
  tenantIsRefused = refused;
}

/** link is the address of a page, in the present tenant unless params names another. */
export const link = (path, params) => `#/${path}${queryString({tenant: !tenantIsRefused && route().params.tenant, ...params})}`;

/** targetLink is the address of a target's page. A target is a queue or a topic: {kind, name}. The two may share a name. */
export const targetLink = ({kind, name}, params) => link(`${kind}s/${name}`, params);

export const queueLink = (name, params) => targetLink({kind: 'queue', name}, params);

/** listLink is the address of the page that lists a kind of target. */
export const listLink = kind => link(kind === 'topic' ? 'topics' : '');

export function go(address) {
  location.hash = address;
}

/** setParams changes the view of the present page, which keeps its focus and scroll position. */
export function setParams(changes) {
  const {segments, params} = route();
  history.replaceState(null, '', link(segments.join('/'), {...params, ...changes}));
  refresh();
}

/** refresh asks for the present page to be loaded again. */
export function refresh() {
  dispatchEvent(new Event('refresh'));
}
