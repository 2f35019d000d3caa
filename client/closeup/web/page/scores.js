// What the slider means for a cascade whose classes have lowest scores of their own.
//
// The parameter min_score replaces all of those, so sending it could add objects as the slider
// rises. Between the lowest and the highest of them, the page therefore asks as configured and
// leaves out what is below the slider.

/** The lowest and the highest configured score. The slider starts at the lowest. */
export function configuredRange(cascade) {
  const scores = [cascade?.min_score ?? 0, ...Object.values(cascade?.class_min_score ?? {})];
  return [Math.min(...scores), Math.max(...scores)];
}

/** Whether the classes keep their own scores, so that min_score is not sent. */
export function keepsOwnScores(cascade, score) {
  const [lowest, highest] = configuredRange(cascade);
  return score === null || (lowest <= score && score < highest);
}

/** Names the classes that need more than the slider says, or is empty. */
export function stricterClasses(cascade, score) {
  if (!cascade || !keepsOwnScores(cascade, score)) return "";
  const all = [...Object.entries(cascade.class_min_score), ["other classes", cascade.min_score]];
  const stricter = all.filter(([, own]) => own > (score ?? configuredRange(cascade)[0]));
  const named = stricter.slice(-4).map(([label, own]) => `${label} (${own.toFixed(2)})`);
  if (stricter.length > named.length) named.push(`${stricter.length - named.length} more`);
  return named.length ? `It is higher for ${new Intl.ListFormat("en").format(named)}.` : "";
}
