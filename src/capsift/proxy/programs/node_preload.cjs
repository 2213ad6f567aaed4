// Preloaded into Node by `capsift record`. It sends the connections of http, https and fetch through a CONNECT tunnel.
// Node ignores HTTP_PROXY before version 22.21, and later versions still do for agents that a program creates itself.
// Other sockets, such as a database's, are left alone.
"use strict";

const http = require("http");
const https = require("https");
const net = require("net");
const tls = require("tls");

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

// Asks the proxy for a tunnel to host:port, then calls done(error, socket).
function tunnel(proxy, host, port, done) {
  const authority = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const lines = [`CONNECT ${authority} HTTP/1.1`, `Host: ${authority}`];
  if (proxy.login) {
    lines.push(`Proxy-Authorization: Basic ${Buffer.from(proxy.login).toString("base64")}`);
  }
  const socket = net.connect(proxy.port, proxy.host);
  let head = "";

  function finish(error) {
    socket.off("readable", readHead).off("error", finish).off("end", hangUp);
    if (error) {
      socket.destroy();
      done(error);
    } else {
      done(null, socket);
    }
  }
  function hangUp() {
    finish(new Error(`The proxy closed the tunnel to ${authority}`));
  }
  function readHead() {
    head += socket.read() || "";
    if (/^HTTP\/1\.[01] 200 .*\r\n\r\n$/s.test(head)) {
      finish();
    } else if (head.includes("\r\n\r\n")) {
      finish(new Error(`The proxy refused a tunnel to ${authority}: ${head.split("\r\n")[0]}`));
    }
  }

  socket.on("readable", readHead).on("error", finish).on("end", hangUp);
  socket.write(`${lines.join("\r\n")}\r\n\r\n`);
}

// A URL writes an IPv6 address as [::1], and a socket takes ::1.
function withoutBrackets(hostname) {
  return hostname.replace(/^\[|\]$/g, "");
}

// A library such as axios reads the proxy's address itself, and must reach it directly.
function isProxy(proxy, host, port) {
  return host === proxy.host && Number(port) === proxy.port;
}

// Makes every agent of this class connect through a tunnel.
function patchAgent(proxy, Agent, isSecure) {
  const direct = Agent.prototype.createConnection;
  Agent.prototype.createConnection = function (options, done) {
    const host = options && (options.host || "localhost");
    const canTunnel = typeof done === "function" && options.port && !options.socketPath && !options.socket;
    const hasOwnProxy = this.options && this.options.proxyEnv;
    if (!canTunnel || hasOwnProxy || isProxy(proxy, host, options.port)) {
      return direct.apply(this, arguments);
    }
    tunnel(proxy, host, options.port, (error, socket) => {
      if (error || !isSecure) {
        done(error, socket);
      } else {
        // Start TLS in the tunnel. Newer Node drops a socket that has data before its request is written, so the
        // socket poses as still connecting, which holds the handshake back until the "connect" event.
        socket.connecting = true;
        done(null, direct.call(this, { ...options, socket }));
        setImmediate(() => {
          socket.connecting = false;
          socket.emit("connect");
        });
      }
    });
  };
}

// The `ws` package opens its own socket, unless it is given an agent.
function patchWebSockets(module) {
  const request = module.request;
  module.request = function (options, ...rest) {
    const isWebSocket = options && options.headers && options.headers.Upgrade === "websocket";
    if (isWebSocket && !options.agent && !options.socketPath) {
      options = { ...options, agent: new module.Agent(), createConnection: undefined };
    }
    return request.call(this, options, ...rest);
  };
}

// fetch uses no agent, but a global dispatcher. Replace that by one which connects through a tunnel.
function patchFetch(proxy) {
  if (typeof fetch !== "function") {
    return;
  }
  new Headers(); // loads Node's own copy of undici, which then publishes its dispatcher
  if (!globalThis[DISPATCHER]) {
    return;
  }
  function connect({ hostname, port, protocol }, done) {
    const host = withoutBrackets(hostname);
    const isSecure = protocol === "https:";
    tunnel(proxy, host, port || (isSecure ? 443 : 80), (error, socket) => {
      if (error || !isSecure) {
        return done(error, socket);
      }
      const secured = tls.connect({ socket, host, servername: net.isIP(host) ? undefined : host });
      secured.once("error", done);
      secured.once("secureConnect", () => {
        secured.off("error", done);
        done(null, secured);
      });
    });
  }
  const Dispatcher = globalThis[DISPATCHER].constructor;
  globalThis[DISPATCHER] = new Dispatcher({ connect });
}

if (process.env.HTTP_PROXY) {
  const url = new URL(process.env.HTTP_PROXY);
  const proxy = {
    host: withoutBrackets(url.hostname),
    port: Number(url.port || 80),
    login: url.username && decodeURIComponent(`${url.username}:${url.password}`),
  };
  patchAgent(proxy, http.Agent, false);
  patchAgent(proxy, https.Agent, true);
  patchWebSockets(http);
  patchWebSockets(https);
  if (!process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
    patchFetch(proxy);
  }
}
