// A vote: the bounds on its candidate's count, against one half.

import { h } from "./dom.js";
import { count, number, percent } from "./format.js";
import { empty, facts, label } from "./parts.js";

export function majority(vote) {
  if (!vote.total) return empty("No votes yet");
  const share = (votes) => [number(votes), " ", h("small", percent(votes / vote.total))];
  return h(
    "div.majority",
    h("p.candidate", h("strong", label(vote.candidate)), verdict(vote)),
    h("div.gauge", bounds(vote), h("p.scale", h("span", "0"), h("span", "half"), h("span", "all"))),
    facts([
      [[h("i.swatch.sure"), "At least"], share(vote.at_least)],
      [[h("i.swatch.maybe"), "At most"], share(vote.at_most)],
      ["Votes", number(vote.total)],
    ]),
  );
}

export const briefMajority = (vote) =>
  vote.total
    ? h("span.vote", h("span.name", label(vote.candidate)), bounds(vote), verdict(vote))
    : h("span.faint", "no votes");

/** No other value can have more than half, so if the candidate cannot either, none has. */
function verdict({ certain, at_most, total }) {
  if (certain) return h("span.tag.good", "Majority");
  return 2 * at_most > total ? h("span.tag.warn", "Undecided") : h("span.tag", "No majority");
}

function bounds({ at_least, at_most, total }) {
  const said = `From ${number(at_least)} to ${number(at_most)} of ${count(total, "vote")}`;
  const upTo = (votes) => ({ style: { width: `${(100 * votes) / total}%` } });
  return h(
    "span.bounds",
    { role: "img", "aria-label": said, title: said },
    h("span.maybe", upTo(at_most)),
    h("span.sure", upTo(at_least)),
    h("span.half"),
  );
}
