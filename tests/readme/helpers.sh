#!/usr/bin/env bash
# Goes before the manual's commands, and does what their reader would do by hand.
set -euo pipefail
echo 'a line' >app.log
review='{"reviewerID": "A1", "asin": "B1", "reviewText": "good", "unixReviewTime": 1400000000}'
echo "$review" | tee reviews_Toys_5.json | gzip >reviews_Books_5.json.gz

# Takes the place of the last one, and returns once it serves.
broker-server() {
  [[ -z ${broker:-} ]] || { kill "$broker" && wait "$broker"; }
  : >broker.out
  "$(type -P broker-server)" "$@" >broker.out &
  broker=$!
  until grep -q listening broker.out; do
    kill -0 "$broker"
    sleep 0.01
  done
}

# Interrupts those that would wait for ever.
runnel() {
  if [[ " $* " == *" --follow "* || $1 == subscribe ]]; then
    timeout --foreground --preserve-status -s INT 3 runnel "$@"
  else
    command runnel "$@"
  fi
}

curl() {
  if [[ " $* " == *" -N "* ]]; then
    command curl --fail --max-time 1 "$@" || (($? == 28))
  else
    command curl --fail "$@"
  fi
}
