name: probe
spouts: [{id: in, type: file, with: {paths: [payments.jsonl]}}]
bolts:
  - {id: parse, type: map, with: {set: {amount: "${amount:-int(amount)}"}}}
  - {id: count, type: count}
  - {id: out, type: stdout}
streams: [{from: in, to: parse}, {from: parse, to: count, grouping: {type: GLOBAL}}, {from: count, to: out}]
