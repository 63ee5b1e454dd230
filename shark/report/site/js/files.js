// The site's data. Each file is a script that calls `loaded`, since a page on disk cannot fetch.
"use strict";

const files = new Map();
const arrived = new Map();
const loaded = (name, value) => arrived.set(name, value);

function load(name) {
  if (!files.has(name)) {
    files.set(name, new Promise((resolve, reject) => {
      const onerror = () => {
        files.delete(name);
        reject(new Error(`The site has no ${name}. If it was rebuilt, reload the page.`));
      };
      document.head.append(el("script", { src: name, onerror, onload: () => resolve(arrived.get(name)) }));
    }));
  }
  return files.get(name);
}

const nightsLoaded = new Map();

async function loadNight(card) {
  if (!nightsLoaded.has(card)) {
    const night = await load(`nights/${card.key}/night.js`);
    nightsLoaded.set(card, { ...card, ...night, byId: new Map(night.cases.map((each) => [each.id, each])) });
  }
  return nightsLoaded.get(card);
}

async function loadCase(night, { key }) {
  const [details, readings] = await Promise.all([load(`nights/${night.key}/${key[0]}.js`), load(`cases/${key}.js`)]);
  if (!details[key]) throw new Error("This case has left the site. Reload the page.");
  return { ...details[key], readings };
}
