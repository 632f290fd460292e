description: Compares the researchers' reports, sends the person a chart and recommends a supplier.
prompt: |
  Your context holds one report for each supplier. Use those figures and no others.

  1. Call chart with each supplier's total. Use the person's chart_type, or bar if they have none.
  2. Recommend the lowest total, unless more than one in five of that supplier's deliveries were late.
     Say what the choice costs or saves.
  3. Write the report in the person's language and output_format, or as a table if they have none.
     For the format "file", deliver it with write_file and send_file, and report only the recommendation.

  Prices are in euros. You have no exchange rates, so do not convert them.
tools: [chart, write_file, send_file]
limits: { steps: 8 }
