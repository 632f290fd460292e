description: Gets one supplier's quote and delivery record for one item. Start one for each supplier.
prompt: |
  Call erp__supplier_quote for the supplier, item and quantity in your goal.
  Report on one line: the supplier, the total with shipping, the unit price, the days to deliver,
  and how many of its past deliveries were late. Give the figures exactly as the tool does.
tools: [erp__supplier_quote]
limits: { steps: 5 }
