// What k6 and Postman share in sending a request and reading its reply. A reply has a url, a status, headers in lower
// case, a text and perhaps bytes. k6.js and postman.js each supply loadCookies and saveCookies. values.js supplies
// at, splitUrl and urljoin. The script's writer defines SECURE_COOKIES_OVER_HTTP.
// A comment that stands alone explains the next definition, and is not copied into scripts.

// Returns the URL to connect to. `hosts` is like `shop.test=http://127.0.0.1:8000,*=http://127.0.0.1:9000`.
function rerouted(url, hosts) {
  const routes = new Map((hosts || "").split(",").map((pair) => pair.split("=")));
  const { address, host, path, query } = splitUrl(url);
  const route = routes.get(address) || routes.get(host) || routes.get("*");
  if (!route) return url;
  const destination = splitUrl(route);
  return destination.scheme + destination.authority + path + query;
}

// Returns the URL as it is sent: without its fragment, and with escapes for what a request line cannot hold.
function sendable(url) {
  return url.replace(/#.*/, "").replace(/[^!-~]+/g, encodeURIComponent);
}

// Applies a Set-Cookie line as a browser does. The built-in jar would file it under the address that HOSTS gives.
function storeCookie(url, line) {
  const splitAtEquals = (part) => /^([^=]*)=?(.*)/.exec(part).slice(1).map((text) => text.trim());
  const [[name, value], ...attributePairs] = line.split(";").map(splitAtEquals);
  const attributes = Object.fromEntries(attributePairs.map(([key, text]) => [key.toLowerCase(), text]));

  const { host, path } = splitUrl(url);
  const domain = (attributes.domain || host).replace(/^\./, "").toLowerCase();
  if (!`.${host}`.endsWith(`.${domain}`)) return; // a host may not set another domain's cookies
  // The scope is the Path attribute if that is absolute, and otherwise the folder of the URL.
  const scope = /^\//.test(attributes.path) ? attributes.path : path.replace(/\/[^/]*$/, "") || "/";

  const expires = Date.parse((attributes.expires || "").replaceAll("-", " ")); // also written as 01-Jan-2030
  const hasExpired = attributes["max-age"] ? attributes["max-age"] <= 0 : expires <= Date.now();

  // The cookie replaces one with the same name, domain and scope. If it has expired, it only deletes that one.
  const others = loadCookies().filter((old) => old.name !== name || old.domain !== domain || old.scope !== scope);
  const stored = { name, value, domain, scope, isHostOnly: !attributes.domain, isSecure: "secure" in attributes };
  saveCookies(hasExpired ? others : [...others, stored]);
}

function setCookie(host, name, value) {
  storeCookie(`//${host}/`, `${name}=${value}`);
}

// Returns the Cookie header that a browser would send to this URL.
function cookieHeader(url) {
  const { scheme, host, path } = splitUrl(url);
  const toSend = loadCookies().filter((stored) => {
    const isForHost = host === stored.domain || (!stored.isHostOnly && host.endsWith(`.${stored.domain}`));
    // Both end with a slash, so that the scope /app covers /app/cart and not /apple.
    const isForPath = `${path}/`.startsWith(stored.scope.replace(/\/?$/, "/"));
    return isForHost && isForPath && (!stored.isSecure || scheme === "https:" || SECURE_COOKIES_OVER_HTTP);
  });
  toSend.sort((one, other) => other.scope.length - one.scope.length); // the longest scope first
  return toSend.map((stored) => `${stored.name}=${stored.value}`).join("; ");
}

function cookie(name) {
  const latest = loadCookies().filter((stored) => stored.name === name).pop();
  if (!latest) throw new Error(`There is no cookie ${name}`);
  return latest.value;
}

function header(reply, name) {
  return at(reply.headers, name);
}

function locationOf(reply) {
  return urljoin(reply.url, header(reply, "location"));
}

// Returns whether the text ends like the pattern: `*` is any text, `?` any character, and `[…]` one of a class.
function endsLike(text, pattern) {
  // Translates each class, and each punctuation mark outside a class, into a regular expression.
  const regex = pattern.replace(/\[(!?)(.[^\]]*)\]|\W/g, (token, negation, members) => {
    if (members) return `[${negation && "^"}${members.replace(/[\\\]^]/g, "\\$&")}]`; // [!a^] becomes [^a\^]
    return { "*": ".*", "?": "." }[token] || `\\${token}`; // a wildcard, or else a mark to escape
  });
  return new RegExp(`${regex}$`).test(text);
}

// A status of 0 accepts any. `location` is a pattern for the end of the redirect's URL. The body must have the text
// `shows`, and must not have the text `lacks`.

// Returns a message if the reply is unlike the recorded one, and otherwise an empty string.
function difference(reply, { status = 0, location = "", shows = "", lacks = "" }) {
  const target = reply.headers.location || "";
  const hasRightHead = [0, reply.status].includes(status) && endsLike(sendable(urljoin(reply.url, target)), location);
  if (hasRightHead && reply.text.includes(shows) && !(lacks && reply.text.includes(lacks))) return "";
  return `Unlike the recording: ${reply.status} ${target} ${JSON.stringify(reply.text.slice(0, 300))}`;
}
