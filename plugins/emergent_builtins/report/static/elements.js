// DOM helpers. Text from a run enters the page only as text nodes, never as HTML.
const getElement = (id) => document.getElementById(id);

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
