// A click is lost if its target moves or is replaced between the press and the release.

const LONGEST_PRESS_MS = 2000;

/** @type {Promise<unknown> | undefined} */
let released;
document.addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel"]) {
      document.addEventListener(end, () => setTimeout(resolve), { once: true });
    }
    setTimeout(resolve, LONGEST_PRESS_MS);
  });
});

/** Whatever shifts the page by itself waits for this. */
export const afterPress = async () => void (await released);
