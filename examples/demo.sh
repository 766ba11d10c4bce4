#!/usr/bin/env bash
# Builds a small lake from the files beside this script. All names in them are made up.
set -euo pipefail
examples=$(dirname "$0")
export LAKEHOUSE_URI=${DEMO_LAKE:-demo-lake}
# Only a lake that this script made is replaced.
if [ -e "$LAKEHOUSE_URI/.demo" ]; then rm -r "$LAKEHOUSE_URI"; fi
mkdir "$LAKEHOUSE_URI"
touch "$LAKEHOUSE_URI/.demo"

step() { printf '\n== %s\n' "$1"; }
run() { printf '$ lakehouse %s\n' "$*"; lakehouse "$@"; }

step "Entities go in"
run import sanctions "$examples/sanctions.ftm.json"

step "A table and its mapping, and a folder of documents"
run map register "$examples/register.csv" "$examples/register.yml"
run add register "$examples/documents"

step "Two entries are one person"
run xref sanctions
run decide sanctions list-1 list-5 positive

step "Dagster builds it all"
run make --all
run get sanctions list-5

step "The documents are linked to the people, companies and accounts that they name"
run sql register "SELECT e.caption, e.schema, d.caption AS document FROM entities e
  JOIN entities d ON list_contains(e.properties['proof'], d.id) ORDER BY 3, 1"

step "Search, across scripts"
run search register Маленкин

step "The catalog"
run ls
run ls register
printf '\nThe lake is in %s/, and its catalog is %s/index.json.\n' "$LAKEHOUSE_URI" "$LAKEHOUSE_URI"
printf 'To see it in Dagster: .venv/bin/lakehouse ui --lake %s\n' "$LAKEHOUSE_URI"
