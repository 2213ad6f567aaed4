// What a Postman collection needs besides values.js and client.js.
// A comment that stands alone explains the next definition, and is not copied into scripts.

// Runs part of a step. A fault is a failed test, and ends the run. Returns whether there was none.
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

// Postman fills in {{variables}} again and again, and so would change a value that holds braces. So `prepare` fills in
// the URL, the headers and the body itself, once, and then has holdBraces shield what remains from Postman.

// Makes a request's values with `compute`, and then the request. `encode` turns a table of fields into the body.
function prepare(compute = () => {}, encode = undefined) {
  const isReady = attempt("The request can be made", () => {
    releaseBraces();
    const missing = REQUIRED.filter((name) => !pm.variables.get(name) && !pm.environment.has(name));
    if (missing.length) throw new Error(`Set the variable ${missing.join(" and ")}.`);
    compute();
    const request = pm.request;
    const target = filledIn(request.url.toString());
    const url = sendable(target.startsWith("/") ? pm.variables.get("origin") + target : target);
    pm.variables.set("capsift.url", url);
    request.url.update(rerouted(url, pm.variables.get("HOSTS")));
    request.headers.each((each) => {
      if (each.disabled) return;
      each.key = filledIn(each.key);
      // Node writes headers in UTF-8 before a body, and otherwise a byte for each character.
      each.value = request.body ? filledIn(each.value) : byteString(filledIn(each.value));
    });
    for (const [key, value] of [["Host", splitUrl(url).address], ["Cookie", cookieHeader(url)]]) {
      if (value && !request.headers.has(key)) request.headers.add({ key, value });
    }
    const body = request.body || {};
    if (encode) {
      const rows = body[body.mode].filter((row) => !row.disabled);
      body.update({ mode: "raw", raw: encode(rows.map((row) => [filledIn(row.key), filledIn(row.value)])) });
    } else if (body.raw) {
      body.raw = filledIn(body.raw);
    }
    holdBraces([url, request.headers.toString(), body.raw].join("\n"));
  });
  if (!isReady) pm.execution.skipRequest();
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

// Makes each {{name}} in a finished request stand for itself, until releaseBraces.
function holdBraces(text) {
  const names = new Set(Array.from(text.matchAll(/\{\{([^{}]*)\}\}/g), (match) => match[1]));
  const held = Array.from(names, (name) => [name, pm.variables.get(name)]);
  for (const name of names) pm.variables.set(name, `{{${name}}}`);
  pm.variables.set("capsift.held", JSON.stringify(held));
}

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
    const headers = {};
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

// Sets a variable for later requests too, even if they are sent one at a time. What is not text is kept as JSON.
function keep(name, value) {
  const kind = typeof value === "string" ? "text" : ArrayBuffer.isView(value) ? "bytes" : "json";
  const text = kind === "text" ? value : jsonText(kind === "bytes" ? Array.from(value) : value);
  pm.variables.set(name, text); // this one hides an environment's variable of the same name
  pm.collectionVariables.set(name, text);
  if (kind === "text") pm.collectionVariables.unset(`${name}.kind`);
  else pm.collectionVariables.set(`${name}.kind`, kind);
}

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

function elements(page, selector) {
  // Unlike a browser, this parser keeps carriage returns, and takes a textarea's content for markup.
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
