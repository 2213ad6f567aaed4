"""Where values come from and where they go.

`trace` finds every place that holds a value. `request_chain` builds the chain of requests behind a request:
`input_finder` splits each request into inputs, and `source_judge` decides where each came from.

Terms of tracing:

- A *target* is a value that is searched for. Its *anchors* are literal bytes, one of which is in each encoded form.
- An *occurrence* is one place that holds a value, and a *trace* is all of them in time order.
- The *maker* of a value is the side that had it first: the server or the client.
- A *head* is an exchange without its bodies. A *whole* exchange has them.

Terms of chains:

- A *write* is a request whose method may change something. An *ordinary* write is one that is no login.
- An *input* is a part of a request that has a *source* of its own: a response, the user, a generator or a constant.
- An *offer* is a place in an earlier response that holds a sent value. The *producer* is the offer that is chosen as
  the source, or its exchange.
- A *distinctive* value, such as a UUID, is too particular to be in a response by chance. A *plain* one, such as `7`,
  needs more evidence.
- A *mention* is a field together with its exchange, which tells what a plain value stands for.
- A *namesake* is other data that happens to equal a secret, as `admin` in `/admin/` may equal a password.
- A *submission* is a page's form that a request submits. A *document* is JSON that was read and then written back.
- A *recipe* names the way to generate a value afresh, such as `uuid` or `sha256-hex`.
- A *chain* is a request with all the requests that it needs. Each of them is a *link*.
"""
