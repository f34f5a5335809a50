// Goes back to where the reader was, if progress.js has just reloaded the page.
if (window.name.startsWith('{"open"')) {
  const { open, near, top } = JSON.parse(window.name);
  window.name = "";
  const sections = [...document.querySelectorAll("h2, summary")];
  for (const node of document.querySelectorAll("summary")) node.parentNode.open = open.includes(node.textContent);
  const place = sections.find((node) => node.textContent === near) ?? document.documentElement;
  const goBack = () => scrollBy(0, place.getBoundingClientRect().top - top);
  goBack();
  document.addEventListener("grown", goBack, { once: true }); // when the player has loaded its clips
}

