# What a reviewer expects of json-server.yaml.
- name: a search of own invoices passes
  scope: invoices
  streams: [alpha=write]
  tool: invoice_list
  arguments: { q: paper }
  response: [{ id: 1, org: alpha }]
  expect: allow
- name: a caller cannot filter by another org
  scope: invoices
  streams: [alpha=write]
  tool: invoice_list
  arguments: { org: beta }
  expect: deny
  cause: argument-outside-slice
- name: a caller cannot join other rows
  scope: invoices
  streams: [alpha=write]
  tool: invoice_list
  arguments: { _embed: comments }
  expect: deny
  cause: argument-not-accepted
- name: an own invoice is shown
  scope: invoices
  streams: [alpha=write]
  tool: invoice_get
  response: { id: 1, org: alpha }
  expect: allow
- name: an invoice with no org is nobody's
  scope: invoices
  streams: [alpha=write]
  tool: invoice_get
  response: { id: 3 }
  expect: deny
  cause: foreign-row
- name: a new invoice gets the caller's org
  scope: invoices
  streams: [alpha=write]
  tool: invoice_create
  arguments: { title: Paper, amount: 5 }
  expect: allow
- name: a caller cannot choose an id
  scope: invoices
  streams: [alpha=write]
  tool: invoice_create
  arguments: { id: 2, title: Paper }
  expect: deny
  cause: argument-not-accepted
- name: an own invoice can be changed
  scope: invoices
  streams: [alpha=write]
  tool: invoice_change
  arguments: { id: 1, amount: 6 }
  lookups: { /invoices/1: { org: alpha } }
  expect: allow
- name: another's invoice cannot
  scope: invoices
  streams: [alpha=write]
  tool: invoice_change
  arguments: { id: 2, amount: 0 }
  lookups: { /invoices/2: { org: beta } }
  expect: deny
  cause: owner-not-held
- name: an invoice cannot lose its org
  scope: invoices
  streams: [alpha=write]
  tool: invoice_change
  arguments: { id: 1, org: null }
  expect: deny
  cause: argument-not-accepted
- name: a reader cannot write
  scope: invoices
  streams: [alpha=read]
  tool: invoice_change
  arguments: { id: 1, amount: 6 }
  expect: deny
  cause: empty-slice
- name: the comments on another's invoice are not listed
  scope: invoices
  streams: [alpha=write]
  tool: comment_list
  arguments: { invoiceId: 2 }
  lookups: { /invoices/2: { org: beta } }
  expect: deny
  cause: owner-not-held
- name: a comment goes on an own invoice
  scope: invoices
  streams: [alpha=write]
  tool: comment_create
  arguments: { invoiceId: 1, body: Paid }
  lookups: { /invoices/1: { org: alpha } }
  expect: allow
- name: a comment does not go on a missing one
  scope: invoices
  streams: [alpha=write]
  tool: comment_create
  arguments: { invoiceId: 9, body: Paid }
  expect: deny
  cause: owner-not-held
- name: a comment is its invoice's owner's
  scope: invoices
  streams: [alpha=write]
  tool: comment_change
  arguments: { id: 7, body: Void }
  lookups: { /comments/7: { invoiceId: 2 }, /invoices/2: { org: beta } }
  expect: deny
  cause: owner-not-held
