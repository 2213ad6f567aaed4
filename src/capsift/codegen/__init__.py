"""A chain of requests as a program, and one request as a command. Neither holds a secret.

`planner` turns a chain into a plan, and one of the `writers` prints that. `curl` needs no plan. The terms of
`capsift.provenance` apply, and these:

- A *plan* is what a script does, in no particular language. It has a *step* for each request.
- A *template* is a recorded text cut into *pieces*. A piece is a constant, or a *hole*: the place of an input, which
  the script fills with a live value.
- *Live* is what the server gives when the script runs, as opposed to what was *recorded*.
- A *lookup* is an expression that takes a value out of a live reply: by its structure, or by its *anchor*, the text
  just before it.
- A *label* is a text by which a page shows an object, such as the title that the user typed. A variable's label
  is something else: the text that the variable is named after.
- A *parameter* is a variable that the user sets in the environment.
- A *sign* of success is something in a recorded reply, such as `"ok": true`, that a live reply must have too.
- The *rehearsal* runs a plan against the recorded replies, to check that it makes the recorded requests.
- A *caveat* tells the user where a script may fail. A *note* is a caveat about one request that does not yet say which
  request it is about.
- A *helper* is a function of which a script gets a copy. Its *twin* is the same function in JavaScript.
"""
