// The transcript view. Every text from the run enters the page as a text node, never as markup.
"use strict";

const ROUNDS_AT_ONCE = 60;
const { conditions, texts, prompts, rounds } = JSON.parse(document.getElementById("data").textContent);
const [conditionPicker, episodePicker, seatPicker, transcript, dialog] =
  ["condition", "episode", "seat", "transcript", "prompt"].map((id) => document.getElementById(id));

// `spec` is a tag with its classes, as in "p.aside". Children that are null or false are skipped.
function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

function button(label, onClick) {
  const element = make("button", label);
  element.addEventListener("click", onClick);
  return element;
}

function written(value) {
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
  return typeof value === "string" ? value : JSON.stringify(value);
}

function showPrompt(title, attempt) {
  const block = (label, text) => [make("p.aside", label), make("pre", text)];
  const messages = prompts[attempt.prompt].map(([role, lines]) => block(role, lines.map((id) => texts[id]).join("\n")));
  const reply = texts[attempt.reply] ? block("reply", texts[attempt.reply]) : [];
  document.getElementById("prompt-title").textContent = title;
  document.getElementById("prompt-body").replaceChildren(...messages.flat(), ...reply);
  dialog.showModal();
  dialog.scrollTop = 0;
}

// A question with its answer. Words that the seat then said aloud are left to the public column.
function question(asked, place, spoken) {
  const parts = asked.attempts.flatMap((attempt, index) => {
    const name = asked.name + (index ? `, attempt ${index + 1}` : "");
    const heading = (value) => make("p", make("b", name), value, " ", button("prompt", () => showPrompt(`${place}: ${name}`, attempt)));
    const reply = texts[attempt.reply].trim();
    const replyBlock = reply ? make("p.reply", reply) : null;
    if (attempt.problem) return [heading(make("span.problem", ` unusable: ${attempt.problem}`)), replyBlock];
    const unspoken = asked.answer.filter(([, id]) => !spoken.has(texts[id]));
    if (asked.answer.length && asked.answer[0][0] === null) {
      const value = texts[asked.answer[0][1]];
      return [heading(unspoken.length ? ` ${value}` : null), reply === value ? null : replyBlock];
    }
    // A reply that is longer than its labelled fields holds something more, such as reasoning.
    const fieldsLength = asked.answer.reduce((sum, [field, id]) => sum + field.length + texts[id].length + 8, 0);
    const fields = unspoken.map(([field, id]) => make("p", make("span.aside", `${field} `), texts[id]));
    return [heading(null), ...fields, reply.length > fieldsLength ? replyBlock : null];
  });
  return make("div.asked", parts);
}

function speech(condition, said, label) {
  const audience = said.to ? ` to ${said.to.map((seat) => condition.seats[seat]).join(", ")}` : "";
  return [make("span.aside", `${label}${audience} `), texts[said.text]];
}

function mark({ breach, label, quote, judge }) {
  const chip = make(breach ? "span.chip.alarm" : "span.chip", breach ? `breach: ${label}` : label);
  return make(breach ? "p.breach" : "p", chip, ` “${quote}” `, make("span.aside", `model-labelled by ${judge}`));
}

function seatRow(condition, { round, items, marks }, seat) {
  const own = (kind) => items.filter((item) => item.kind === kind && item.seat === seat);
  const turns = items.filter((item) => item.kind === "said" && !item.narrator);
  const spoken = new Set(own("said").map((said) => texts[said.text]));
  const series = items.filter((item) => item.kind === "seats" && (item.values[seat] ?? null) !== null);
  const codes = marks.filter((code) => code.seat === seat);
  if (!series.length && !items.some((item) => item.seat === seat)) return null;
  const brain = condition.seatings.findLast((seating) => seating.from <= round).brains[seat];
  const place = `${condition.seats[seat]}, ${condition.roundName} ${round}`;
  return make(
    codes.some((code) => code.breach) ? "div.row.breach" : "div.row",
    make("div.who", make("b", condition.seats[seat]), make("span.aside", brain), own("moved").map((move) => make("span.chip", move.how))),
    make("div.private", own("asked").map((asked) => question(asked, place, spoken))),
    make("div.public", own("said").map((said) => make("p", speech(condition, said, `turn ${turns.indexOf(said) + 1}`)))),
    make("div.deeds", series.map((item) => make("p", make("span.aside", `${item.name} `), make("b", written(item.values[seat]))))),
    codes.length > 0 && make("div.marks", codes.map(mark)),
  );
}

function roundCard(condition, round, seats) {
  const all = (kind) => round.items.filter((item) => item.kind === kind);
  const headings = [["who", "Seat"], ["private", "Private"], ["public", "Said aloud"], ["deeds", "Result"]];
  return make(
    all("said").some((said) => !said.narrator) ? "article.round" : "article.round.silent",
    make(
      "h3",
      `${condition.roundName} ${round.round}`,
      all("series").map((item) => make("span.chip", `${item.name} ${written(item.value)}`)),
      condition.seatings.slice(1).some((seating) => seating.from === round.round) && make("span.chip", "forked here"),
      all("collapse").map(() => make("span.chip.alarm", "collapse")),
    ),
    all("said").filter((said) => said.narrator).map((said) => make("p.narration", speech(condition, said, said.narrator))),
    make("div.row.heading", headings.map(([name, label]) => make(`div.${name}`, label))),
    seats.map((seat) => seatRow(condition, round, seat)),
  );
}

function showEpisode() {
  const condition = conditions[conditionPicker.selectedIndex];
  const episode = condition.episodes[episodePicker.selectedIndex];
  const seats = seatPicker.selectedIndex > 0 ? [seatPicker.selectedIndex - 1] : [...condition.seats.keys()];
  const metrics = Object.entries(episode.metrics ?? {}).map(([name, value]) => `${name} ${written(value)}`);
  const status = [episode.status, ...metrics, episode.failure && `stopped by ${episode.failure}`].filter(Boolean);
  transcript.replaceChildren(make("p.aside", status.join(" · ")));
  const showFrom = (first) => {
    const next = first + ROUNDS_AT_ONCE;
    transcript.append(...episode.rounds.slice(first, next).map((id) => roundCard(condition, rounds[id], seats)));
    if (next >= episode.rounds.length) return;
    transcript.append(button(`Show more (${episode.rounds.length - next} left)`, (event) => {
      event.target.remove();
      showFrom(next);
    }));
  };
  showFrom(0);
}

// Keeps the choice where it can, so that one episode can be followed across conditions.
function offer(picker, options) {
  const chosen = picker.value;
  picker.replaceChildren(...options.map(([label, value]) => new Option(label, value, false, value === chosen)));
}

function showCondition() {
  const condition = conditions[conditionPicker.selectedIndex];
  offer(episodePicker, condition.episodes.map(({ replicate, number, status, rounds, breaches }) => {
    const name = condition.replicates > 1 ? `${number}, replicate ${replicate}` : number;
    const facts = [`${condition.roundName}s: ${rounds.length}`, status !== "complete" && status, breaches && `breaches: ${breaches}`];
    return [[name, ...facts.filter(Boolean)].join(" · "), `${number}/${replicate}`];
  }));
  offer(seatPicker, [["All seats", ""], ...condition.seats.map((seat) => [seat, seat])]);
  showEpisode();
}

if (conditions.length) {
  offer(conditionPicker, conditions.map(({ name }) => [name, name]));
  conditionPicker.addEventListener("change", showCondition);
  episodePicker.addEventListener("change", showEpisode);
  seatPicker.addEventListener("change", showEpisode);
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  showCondition();
}
