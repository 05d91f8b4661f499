// Safari's on-screen keyboard covers the page without resizing it, so use the visual viewport.

const MAX_UNZOOMED_SCALE = 1.01;

export function trackVisualViewport() {
  const viewport = window.visualViewport;
  if (!viewport) return;
  const { style } = document.documentElement;
  const updateSize = () => {
    if (viewport.scale > MAX_UNZOOMED_SCALE) return; // Pinch zoom must not reflow the page.
    style.setProperty("--viewport-height", `${viewport.height}px`);
    style.setProperty("--viewport-top", `${viewport.offsetTop}px`);
  };
  viewport.addEventListener("resize", updateSize);
  viewport.addEventListener("scroll", updateSize);
  updateSize();
}
