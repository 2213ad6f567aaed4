// What k6 and Postman share in sending a request and reading its reply. A reply has a url, a status, headers in lower
// case, a text and perhaps bytes. k6.js and postman.js each supply loadCookies and saveCookies.
// A comment that stands alone explains the next definition, and is not copied into scripts.

// Returns the URL to connect to. `hosts` is like `shop.test=http://127.0.0.1:8000,*=http://127.0.0.1:9000`.
function rerouted(url, hosts) {
  const routes = new Map((hosts || "").split(",").map((pair) => pair.split("=")));
  const { address, host, path, query } = splitUrl(url);
  const route = routes.get(address) || routes.get(host) || routes.get("*");
  if (!route) return url;
  const to = splitUrl(route);
  return to.scheme + to.authority + path + query;
}

// Returns the URL as it is sent: without its fragment, and with escapes for what a request line cannot hold.
function sendable(url) {
  return url.replace(/#.*/, "").replace(/[^!-~]+/g, encodeURIComponent);
}

// Keeps a cookie as a browser does. The built-in jar would file it under the address that HOSTS gives.
function storeCookie(url, line) {
  const split = (part) => /^([^=]*)=?(.*)/.exec(part).slice(1).map((text) => text.trim());
  const [[name, value], ...pairs] = line.split(";").map(split);
  const attributes = Object.fromEntries(pairs.map(([key, text]) => [key.toLowerCase(), text]));
  const { host, path } = splitUrl(url);
  const domain = (attributes.domain || host).replace(/^\./, "").toLowerCase();
  if (!`.${host}`.endsWith(`.${domain}`)) return;
  const scope = /^\//.test(attributes.path) ? attributes.path : path.replace(/\/[^/]*$/, "") || "/";
  const expires = Date.parse((attributes.expires || "").replaceAll("-", " "));
  const hasExpired = attributes["max-age"] ? attributes["max-age"] <= 0 : expires <= Date.now();
  const others = loadCookies().filter((each) => each.name !== name || each.domain !== domain || each.scope !== scope);
  const stored = { name, value, domain, scope, isHostOnly: !attributes.domain, isSecure: "secure" in attributes };
  saveCookies(hasExpired ? others : [...others, stored]);
}

function setCookie(host, name, value) {
  storeCookie(`//${host}/`, `${name}=${value}`);
}

function cookieHeader(url) {
  const { scheme, host, path } = splitUrl(url);
  const sent = loadCookies().filter((each) => {
    const isForHost = host === each.domain || (!each.isHostOnly && host.endsWith(`.${each.domain}`));
    const isForPath = `${path}/`.startsWith(each.scope.replace(/\/?$/, "/"));
    return isForHost && isForPath && (!each.isSecure || scheme === "https:" || SECURE_COOKIES_OVER_HTTP);
  });
  sent.sort((one, other) => other.scope.length - one.scope.length);
  return sent.map((each) => `${each.name}=${each.value}`).join("; ");
}

function cookie(name) {
  const found = loadCookies().filter((each) => each.name === name).pop();
  if (!found) throw new Error(`There is no cookie ${name}`);
  return found.value;
}

function header(reply, name) {
  return at(reply.headers, name);
}

function locationOf(reply) {
  return urljoin(reply.url, header(reply, "location"));
}

// The pattern becomes a regular expression: a class keeps its members, with `^` for `!`, and other punctuation is
// escaped.

// Returns whether the text ends like the pattern: `*` is any text, `?` any character, and `[…]` one of a class.
function endsLike(text, pattern) {
  const source = pattern.replace(/\[(!?)(.[^\]]*)\]|\W/g, (token, negation, members) => {
    if (members) return `[${negation && "^"}${members.replace(/[\\\]^]/g, "\\$&")}]`;
    return { "*": ".*", "?": "." }[token] || `\\${token}`;
  });
  return new RegExp(`${source}$`).test(text);
}

// Returns how the reply is unlike the recorded one, or nothing.
function difference(reply, { status = 0, location = "", shows = "", lacks = "" }) {
  const target = reply.headers.location || "";
  const isOnCourse = [0, reply.status].includes(status) && endsLike(sendable(urljoin(reply.url, target)), location);
  if (isOnCourse && reply.text.includes(shows) && !(lacks && reply.text.includes(lacks))) return "";
  return `Unlike the recording: ${reply.status} ${target} ${JSON.stringify(reply.text.slice(0, 300))}`;
}
