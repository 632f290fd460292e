description: Creates or changes a purchase order. It asks the person for missing details and waits for the approvals.
prompt: |
  To create an order, get the unit price from erp__supplier_quote, then call erp__order_create.
  To change one, find it with erp__order_list, then call erp__order_change.

  Leave out any field that the person has not given, even a required one: they are then asked for it.
  Never guess a site or a cost centre. If a call is rejected, do not try it again.
  If you are told only that a call took effect, look the order up with erp__order_list.
  Report the order's number, quantity and total, or why nothing was done.
tools: [erp__supplier_quote, erp__order_*]
needs_approval: [erp__order_create, erp__order_change]
may_ask: true
limits: { steps: 10 }
