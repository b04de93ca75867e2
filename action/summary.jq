# A report as a job summary. It is HTML blocks, inside which no Markdown is read
# until a blank line, and every value is code, in which GitHub links nothing.

def code($limit):
  tostring
  | if length > $limit then .[:$limit] + "…" else . end
  | split("\n")
  | map(gsub("[\\p{Cc}\\p{Cf}]"; " ") | @html)
  | "<code>" + join("<br>") + "</code>";

def cell: if . == null or . == "" then "" else code(300) end;

def paragraph($title; $text): select($text != null) | "<p>\($title) \($text | code(4000))</p>";

# GitHub refuses a summary over 1 MiB. There are two tables at most.
def table($columns; rows):
  [rows | "<tr>" + (map("<td>\(cell)</td>") | add) + "</tr>"]
  | select(length > 0)
  | length as $all
  | [foreach .[] as $row (0; . + ($row | utf8bytelength); select(. < 450000) | $row)]
  | "<table>", "<tr>" + ($columns | map("<th>\(.)</th>") | add) + "</tr>", .[], "</table>",
    (select(length < $all) | "<p>The report has \($all - length) more rows.</p>");

def written: .exitCode == 0 and (.dryRun | not);

def verdict:
  if .exitCode == 1 then "not patched"
  elif .exitCode != 0 then "failed with exit code \(.exitCode)"
  elif .changed | not then "nothing to change"
  elif .dryRun then "dry run"
  else "done" end;

def named: if . == null or .digest == null then .name else "\(.name)\n\(.digest)" end;

# The report says "applied" also of what only would be.
def outcomes($written):
  .images[]?
  | .platform as $platform
  | (.outcomes[]?
      | (if .outcome == "applied" and ($written | not) then "unpatched" else .outcome end) as $outcome
      | (if .upstream then "upstream has the fix" else .detail end) as $note
      | [$platform, .rule, $outcome, .package, .version, .location, $note]),
    (.missing[]? | [$platform, .rule, "nothing to patch", null, null, null, .detail]),
    (select(.reason) | [$platform, null, .status, null, null, null, .reason]);

# Failures come first, since a long table is cut.
def tags:
  .tags // [] | sort_by(.status != "failed")[] | [.source.name, .destination.name, .status, .error // .reason];

"### layerpatch \(.command): \(verdict)",
"",
paragraph("Source"; .source | named),
paragraph("Destination"; .destination | named),
paragraph("Error"; .error),
table(["Platform", "Rule", "Outcome", "Package", "Version", "Location", "Note"]; outcomes(written)),
table(["Source", "Destination", "Status", "Note"]; tags),
""
