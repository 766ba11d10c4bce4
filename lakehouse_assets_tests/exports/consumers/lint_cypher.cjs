// Prints the errors that Neo4j's parser and semantic analysis find in each file, and its number of statements.
const { readFileSync } = require("node:fs");
const { lintCypherQuery, parseStatementsStrs } = require("@neo4j-cypher/language-support");

const ERROR = 1;
const results = process.argv.slice(2).map((file) => {
  const script = readFileSync(file, "utf8");
  const { diagnostics } = lintCypherQuery(script, { defaultLanguage: "CYPHER 5" });
  return {
    errors: diagnostics.filter((found) => found.severity === ERROR).map((found) => found.message),
    statements: parseStatementsStrs(script).filter((statement) => statement.trim()).length,
  };
});
console.log(JSON.stringify(results));
