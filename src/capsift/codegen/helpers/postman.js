// What a Postman collection needs besides values.js and client.js.
// A comment that stands alone explains the next definition, and is not copied into scripts.

// Runs the action, and returns whether it succeeded. If it throws, a test of this name fails and the run ends.
// With `isAlwaysReported`, a success is shown as a test too.
function attempt(name, action, isAlwaysReported) {
  let fault;
  try {
    action();
  } catch (error) {
    fault = error;
    pm.execution.setNextRequest(null);
  }
  if (fault || isAlwaysReported) {
    pm.test(name, () => {
      if (fault) throw new Error(fault.message);
    });
  }
  return !fault;
}

// Postman fills in {{variables}} recursively, and so would change a value that holds braces. So `prepare` fills in the
// URL, the headers and the body itself, once. Then holdBraces keeps Postman from filling in any braces that remain.

// Finishes the request before Postman sends it, or skips it if that fails. `compute` sets the variables that the
// request uses. `encode`, if given, turns the body's table of fields into the raw body.
// The collection's own script defines REQUIRED: the names of the variables that have no default. The user may set the
// variable HOSTS, as in shop.test=http://127.0.0.1:8000, to send a host's requests elsewhere.
function prepare(compute = () => {}, encode = undefined) {
  const isReady = attempt("The request can be made", () => {
    releaseBraces();
    const missing = REQUIRED.filter((name) => !pm.variables.get(name) && !pm.environment.has(name));
    if (missing.length) throw new Error(`Set the variable ${missing.join(" and ")}.`);
    compute();

    const request = pm.request;
    const target = filledIn(request.url.toString());
    const url = sendable(target.startsWith("/") ? pm.variables.get("origin") + target : target);
    pm.variables.set("capsift.url", url); // checking the reply needs the URL as it was before rerouting
    request.url.update(rerouted(url, pm.variables.get("HOSTS")));

    prepareHeaders(request, url);
    const rawBody = prepareBody(request.body || {}, encode);
    holdBraces([url, request.headers.toString(), rawBody].join("\n"));
  });
  if (!isReady) pm.execution.skipRequest();
}

// Fills in the variables of the request's headers, and adds Host and Cookie unless it has them.
function prepareHeaders(request, url) {
  request.headers.each((headerRow) => {
    if (headerRow.disabled) return;
    headerRow.key = filledIn(headerRow.key);
    // Node writes headers in UTF-8 if a body follows. Otherwise it writes a byte for each character.
    headerRow.value = request.body ? filledIn(headerRow.value) : byteString(filledIn(headerRow.value));
  });
  for (const [key, value] of [["Host", splitUrl(url).address], ["Cookie", cookieHeader(url)]]) {
    if (value && !request.headers.has(key)) request.headers.add({ key, value });
  }
}

// Fills in the variables of the body, and returns its raw text.
function prepareBody(body, encode) {
  if (encode) {
    const rows = body[body.mode].filter((row) => !row.disabled);
    body.update({ mode: "raw", raw: encode(rows.map((row) => [filledIn(row.key), filledIn(row.value)])) });
  } else if (body.raw) {
    body.raw = filledIn(body.raw);
  }
  return body.raw;
}

// Fills in variables once. Postman would go on to fill in any {{name}} that a value holds.
function filledIn(template) {
  return String(template).replace(/\{\{([^{}]*)\}\}/g, (whole, name) => {
    if (pm.variables.has(name)) return pm.variables.get(name);
    const value = pm.variables.replaceIn(whole); // one of Postman's own, such as $guid
    if (value === whole) throw new Error(`${whole} has no value. Send the earlier requests first.`);
    return value;
  });
}

// Keeps Postman from filling in any {{name}} in this text, by setting that variable to "{{name}}" until releaseBraces.
function holdBraces(text) {
  const names = new Set(Array.from(text.matchAll(/\{\{([^{}]*)\}\}/g), (match) => match[1]));
  const oldValues = Array.from(names, (name) => [name, pm.variables.get(name)]);
  for (const name of names) pm.variables.set(name, `{{${name}}}`);
  pm.variables.set("capsift.held", JSON.stringify(oldValues));
}

// Restores the variables that holdBraces changed.
function releaseBraces() {
  for (const [name, value] of JSON.parse(pm.variables.get("capsift.held") || "[]")) {
    if (value === null) pm.variables.unset(name);
    else pm.variables.set(name, value);
  }
  pm.variables.unset("capsift.held");
}

// Checks the reply, and then gives it to `extract`.
function verify(expected, extract = () => {}) {
  releaseBraces();
  const test = () => {
    if (!pm.response || !pm.response.code) throw new Error("There is no reply.");
    const url = pm.variables.get("capsift.url");
    const headers = Object.create(null);
    pm.response.headers.each(({ key, value }) => {
      const name = key.toLowerCase();
      headers[name] = name in headers ? `${headers[name]}, ${value}` : value;
      if (name === "set-cookie") storeCookie(url, value);
    });
    const bytes = new Uint8Array(pm.response.stream || 0);
    const reply = { url, status: pm.response.code, headers, text: pm.response.text() || "", bytes };
    const fault = difference(reply, expected);
    if (fault) throw new Error(fault);
    extract(reply);
  };
  attempt("The reply is like the recorded one", test, true);
}

// Sets a variable for this request.
function set(name, value) {
  pm.variables.set(name, String(value));
}

// Sets a variable for later requests too, even if they are sent one at a time. A variable holds only text, so bytes
// and other values are kept as JSON, and a second variable, NAME.kind, tells `get` how to read them back.
function keep(name, value) {
  let kind = "text";
  let text = value;
  if (ArrayBuffer.isView(value)) {
    kind = "bytes";
    text = jsonText(Array.from(value));
  } else if (typeof value !== "string") {
    kind = "json";
    text = jsonText(value);
  }
  pm.variables.set(name, text); // this one hides an environment's variable of the same name
  pm.collectionVariables.set(name, text);
  if (kind === "text") pm.collectionVariables.unset(`${name}.kind`);
  else pm.collectionVariables.set(`${name}.kind`, kind);
}

// Returns a variable's value, as the type that it had when it was kept.
function get(name) {
  const text = filledIn(`{{${name}}}`);
  const kind = pm.collectionVariables.get(`${name}.kind`);
  if (!kind) return text;
  return kind === "bytes" ? Uint8Array.from(parseJson(text)) : parseJson(text);
}

// Returns a body as text, which is all that Postman can send without a file.
function bodyText(value) {
  try {
    return ArrayBuffer.isView(value) ? asText(value) : String(value);
  } catch (notUtf8) {
    throw new Error("Postman cannot send this binary body.");
  }
}

function loadCookies() {
  return JSON.parse(pm.collectionVariables.get("capsift.cookies") || "[]");
}

function saveCookies(cookies) {
  pm.collectionVariables.set("capsift.cookies", JSON.stringify(cookies));
}

// Returns the elements that the selector matches, each with its attributes, its text and a function for its HTML.
function elements(page, selector) {
  // Unlike a browser, this parser keeps carriage returns, and takes a textarea's content for markup. So first the line
  // ends are normalised, and in each textarea a leading line break is dropped and every `<` is escaped.
  const asBrowsersRead = page
    .replace(/\r\n?/g, "\n")
    .replace(/(<textarea\b[^>]*>)\n?([^]*?)(?=<\/textarea)/gi, (_, tag, text) => tag + text.replaceAll("<", "&lt;"));
  const $ = require("cheerio").load(asBrowsersRead);
  return $(selector).toArray().map((node) => {
    return { attributes: node.attribs, text: $(node).text(), html: () => $.html(node) };
  });
}

function hexDigest(algorithm, value) {
  const cryptoJs = require("crypto-js");
  return cryptoJs[algorithm.toUpperCase()](cryptoJs.enc.Hex.parse(toHex(value))).toString();
}

function toBase64(value) {
  return Buffer.from(asBytes(value)).toString("base64");
}

function fromBase64(text) {
  return new Uint8Array(Buffer.from(text, "base64"));
}
