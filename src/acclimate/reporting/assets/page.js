"use strict";
// Draws the pictures from the page's JSON. Names only ever go into text nodes and `title`, so they stay text.
const { gallery, views } = JSON.parse(document.getElementById("evidence").textContent);
const COLOURS = ["#ffd23f", "#3ee0ff", "#ff6bd6", "#7dff6b", "#ff8f4d", "#b9a4ff", "#ff6161", "#4dffc9", "#8fbcff", "#e4ffa3"];
const MOST_NAMED_BOXES = 8;
const MOST_IN_A_LEGEND = 20;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const colourOf = (index) => COLOURS[index % COLOURS.length];
const counted = (number, one, many) => `${number} ${number === 1 ? one : many}`;
const nameOf = (classes, mark) => element("bdi", "", classes[mark[4]]);

function box(mark, classes, isTrue) {
  const [x1, y1, x2, y2, index, score] = mark;
  const text = isTrue ? `${classes[index]}, a true box` : `${classes[index]} ${score.toFixed(2)}`;
  const place = `${y1 < 60 ? "inside" : ""} ${x1 > 700 ? "leftwards" : ""}`;
  const made = isTrue ? element("div", "box true") : element("div", "box", element("span", place, text));
  Object.assign(made.style, { left: `${x1 / 10}%`, top: `${y1 / 10}%`, width: `${(x2 - x1) / 10}%`, height: `${(y2 - y1) / 10}%` });
  made.style.setProperty("--colour", colourOf(index));
  made.title = text;
  made.dataset.score = score;
  return made;
}

function frame(picture, description, boxes = []) {
  const image = element("img", "");
  Object.assign(image, { src: `data:image/jpeg;base64,${picture.jpeg}`, width: picture.width, height: picture.height, alt: description });
  const made = element("div", "frame", image, ...boxes);
  made.style.setProperty("--aspect", picture.width / picture.height);
  return made;
}

function side(title, note, framed) {
  return element("div", "side", element("p", "", element("b", "", title), element("span", "count", note)), framed);
}

function enlargeable(figure) {
  figure.classList.add("enlargeable");
  figure.addEventListener("click", () => figure.classList.toggle("large"));
  return figure;
}

function showLegend(section, classes, marks) {
  const indices = [...new Set(marks.map((mark) => mark[4]))].sort((a, b) => a - b);
  const items = indices.slice(0, MOST_IN_A_LEGEND).map((index) => {
    const swatch = element("i", "swatch");
    swatch.style.setProperty("--colour", colourOf(index));
    return element("li", "", swatch, element("bdi", "", classes[index]));
  });
  if (indices.length > items.length) items.push(element("li", "", `and ${indices.length - items.length} more`));
  section.querySelector(".legend").replaceChildren(...items);
}

function detected(example) {
  const { classes } = gallery;
  const sides = example.before ? [["Before", example.before], ["After", example.after]] : [["Found", example.after]];
  const drawn = sides.map(([title, marks]) => {
    // The best go last, and so lie on top.
    const boxes = [...(example.truth ?? []).map((mark) => box(mark, classes, true)), ...marks.map((mark) => box(mark, classes)).reverse()];
    return side(title, "", frame(example.picture, example.name, boxes));
  });
  return enlargeable(element("figure", example.before ? "pair" : "", ...drawn, element("figcaption", "", element("bdi", "", example.name))));
}

function classified(example) {
  const { classes } = gallery;
  const answer = (title, [mark]) => {
    const verdict = example.truth ? (example.truth[0][4] === mark[4] ? "right" : "wrong") : "";
    const made = element("p", `answer ${verdict}`, element("span", "", title), nameOf(classes, mark), element("span", "", mark[5].toFixed(2)));
    made.dataset.score = mark[5];
    return made;
  };
  const lines = example.before ? [answer("Before", example.before), answer("After", example.after)] : [answer("Model", example.after)];
  if (example.truth) lines.push(element("p", "answer", element("span", "", "True"), nameOf(classes, example.truth[0])));
  return element("figure", "", frame(example.picture, example.name), ...lines, element("figcaption", "", element("bdi", "", example.name)));
}

function showGallery(section, classifies) {
  const slider = section.querySelector("#threshold");
  const pictures = section.querySelector(".pictures");
  const buttons = section.querySelectorAll("button");

  function applyThreshold() {
    const threshold = slider.valueAsNumber;
    section.querySelector("output").value = threshold.toFixed(threshold > 0 && threshold < 0.01 ? 4 : 2);
    for (const mark of pictures.querySelectorAll("[data-score]")) {
      mark.classList.toggle("below", Number(mark.dataset.score) < threshold);
    }
    for (const one of pictures.querySelectorAll(".side")) {
      const shown = one.querySelectorAll(".box:not(.true, .below)").length;
      one.querySelector(".count").textContent = shown < gallery.most_boxes ? counted(shown, "box", "boxes") : `the best ${shown} boxes`;
    }
  }

  function showGroup(button) {
    const examples = gallery.groups[button.dataset.group].map((index) => gallery.examples[index]);
    for (const other of buttons) other.setAttribute("aria-pressed", other === button);
    section.querySelector("#hint").textContent = examples.length ? button.dataset.hint : "There is no such image at the default threshold.";
    pictures.replaceChildren(...examples.map(classifies ? classified : detected));
    if (!classifies) showLegend(section, gallery.classes, examples.flatMap((example) => [...(example.before ?? []), ...example.after]));
    applyThreshold();
  }

  slider.addEventListener("input", applyThreshold);
  for (const button of buttons) button.addEventListener("click", () => showGroup(button));
  showGroup(buttons[0]);
  const isSparse = ({ after }) => after.filter((mark) => mark[5] >= gallery.threshold).length <= MOST_NAMED_BOXES;
  for (const toggle of section.querySelectorAll("[type=checkbox]")) {
    toggle.checked = toggle.id === "names" && gallery.examples.every(isSparse);
    const apply = () => pictures.classList.toggle(`with-${toggle.id}`, toggle.checked);
    toggle.addEventListener("change", apply);
    apply();
  }
}

function showViews(section, classifies) {
  const { classes, pairs } = views;
  const figures = pairs.map(({ teacher, student, labels }) => {
    const boxes = () => (classifies ? [] : labels.map((mark) => box(mark, classes)));
    const sides = [
      side("Teacher", "", frame(teacher, "The teacher's view", boxes())),
      side("Student", "", frame(student, "The student's view", boxes())),
    ];
    const caption = classifies && labels.length
      ? [nameOf(classes, labels[0]), ` ${labels[0][5].toFixed(2)}`]
      : [labels.length ? counted(labels.length, "pseudo-label", "pseudo-labels") : "No pseudo-label"];
    return enlargeable(element("figure", "pair", ...sides, element("figcaption", "", ...caption)));
  });
  section.querySelector(".pictures").replaceChildren(...figures);
  if (!classifies) showLegend(section, classes, pairs.flatMap((pair) => pair.labels));
}

const classifies = document.body.classList.contains("classifier");
if (gallery) showGallery(document.getElementById("examples"), classifies);
if (views) showViews(document.getElementById("views"), classifies);
