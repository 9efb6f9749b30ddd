// Smooths the sign-in, consent and account pages, which all work without it.

let isSent = false;
// A second click would cancel the answer to the first, and find its link or session used up.
document.addEventListener("submit", (event) => {
  if (isSent) event.preventDefault();
  isSent = true;
  // The answer may be a redirect into another program, which leaves this page as it is.
  setTimeout(() => (isSent = false), 10_000);
});
window.addEventListener("pageshow", () => (isSent = false));

// A reload asks for the page, and does not send its form again.
history.replaceState(null, "", location.href);

// Forms are taken only from the server's public address.
const home = document.querySelector("#home a");
if (home instanceof HTMLAnchorElement && home.origin !== location.origin) {
  const loopback = ["localhost", "127.0.0.1", "[::1]"];
  const isSameServer = home.port === location.port && [home, location].every((url) => loopback.includes(url.hostname));
  if (isSameServer) location.replace(home.href);
  for (const part of document.querySelectorAll("#home, form")) part.toggleAttribute("hidden");
}
