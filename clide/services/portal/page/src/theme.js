// The light or dark theme. A separate classic script, so that it runs before the first paint.

{
  const STORAGE_KEY = "clide.theme.1";
  const root = document.documentElement;
  const lightSchemeQuery = matchMedia("(prefers-color-scheme: light)");
  const getSystemTheme = () => (lightSchemeQuery.matches ? "light" : "dark");

  const applyTheme = () => {
    root.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? getSystemTheme();
    const headerColor = getComputedStyle(root).getPropertyValue("--surface");
    document.querySelector("meta[name=theme-color]")?.setAttribute("content", headerColor);
  };

  const toggleTheme = () => {
    const selectedTheme = root.dataset.theme === "light" ? "dark" : "light";
    // Selecting the system theme removes the override.
    if (selectedTheme === getSystemTheme()) localStorage.removeItem(STORAGE_KEY);
    else localStorage.setItem(STORAGE_KEY, selectedTheme);
    applyTheme();
  };

  applyTheme();
  lightSchemeQuery.addEventListener("change", applyTheme);
  addEventListener("storage", applyTheme);
  addEventListener("DOMContentLoaded", () => {
    document.getElementById("theme-toggle")?.addEventListener("click", toggleTheme);
  });
}
