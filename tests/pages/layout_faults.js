// What a reader could not read on the page at its present width, with every fold opened.
async () => {
  const all = (selector) => [...document.querySelectorAll(`article :is(${selector})`)];
  const frame = () => new Promise(requestAnimationFrame);
  for (const fold of all("details")) fold.open = true;
  for (const fold of all(".toggle-hidden")) fold.classList.remove("toggle-hidden");
  await frame();
  await Promise.allSettled(all("img").map((image) => image.decode()));
  await Promise.allSettled(document.getAnimations().map((each) => each.finished));
  await document.fonts.ready;
  for (let k = 0; k < 3; k++) await frame();

  const faults = [];
  const note = (what, where) =>
    faults.push(`${what}: ${(where.alt || where.textContent).trim().slice(0, 60)}`);
  const signed = (box) => getComputedStyle(box, "::before").content.includes("Scroll");

  for (const part of all("mjx-math, table, img")) {
    const { top, bottom, right, width } = part.getBoundingClientRect();
    if (!width) continue;
    let box = part.parentElement;
    while (box.tagName !== "ARTICLE" && getComputedStyle(box).overflowX === "visible") {
      box = box.parentElement;
    }
    const [edge, overflow] = [box.getBoundingClientRect(), getComputedStyle(box).overflowX];
    const source = part.closest(".math") ?? part;
    if (top < edge.top - 1 || bottom > edge.bottom + 1) note("cut off above or below", source);
    if (right <= edge.right + 4) continue;
    if (box.tagName === "ARTICLE" || overflow !== "auto") note("cut off at the side", source);
    else if (!signed(box)) note("scrolls with no sign", source);
  }
  for (const formula of all("span.math.scrolls mjx-math")) {
    const line = formula.closest(".math");
    if (formula.offsetWidth < line.clientWidth) note("set apart though it fits", line);
  }
  // Figures are drawn at 150 dots an inch, or at 180 for a phone, with labels of 9.5 points.
  for (const image of all(".cell_output img")) {
    const dpi = image.currentSrc === image.src ? 150 : 180;
    if ((9.5 / 72) * dpi * (image.width / image.naturalWidth) < 10) note("small labels", image);
  }
  for (const code of all(".cell_input pre")) {
    if (getComputedStyle(code).whiteSpace !== "pre") note("code wraps", code);
  }
  for (const cell of all("td")) {
    if (/\d ± \d/.test(cell.textContent) && cell.closest(".cell_output")) note("can break", cell);
    if (parseFloat(getComputedStyle(cell).paddingLeft) < 4) note("no padding", cell);
  }
  if (document.documentElement.scrollWidth > innerWidth) note("page too wide", all("h1")[0]);
  return faults;
}
