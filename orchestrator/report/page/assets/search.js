// Which rows the words in the search box find.

const searched = new Map(
  rows.map((row) => [row, [row.id, row.group, fullName(row), row.measure].join(" ").toLowerCase()]),
);

// Whether a word occurs in the text. In the word, * stands for any text.
function occurs(text, word) {
  let from = 0;
  return word.split("*").every((part) => {
    const at = text.indexOf(part, from);
    from = at + part.length;
    return at >= 0;
  });
}

const wordsOf = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);
const excludes = (word) => /^-./.test(word);
const kernelsWith = (row, word) => row.kernelNames.filter((name) => occurs(name.toLowerCase(), word));

// Every word must occur in the row's name or in a kernel's. A word that excludes rows ignores their
// kernels, or "-native" would rule out every row that runs one of torch's at::native kernels.
const isFoundBy = (row, query) =>
  wordsOf(query).every((word) =>
    excludes(word)
      ? !occurs(searched.get(row), word.slice(1))
      : occurs(searched.get(row), word) || kernelsWith(row, word).length > 0,
  );

// The names of the kernels that the search found the row by, where its own name would not do.
const foundKernels = (row, query) =>
  unique(
    wordsOf(query)
      .filter((word) => !excludes(word) && !occurs(searched.get(row), word))
      .flatMap((word) => kernelsWith(row, word)),
  );
