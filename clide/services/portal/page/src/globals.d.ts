// Declarations that TypeScript's DOM library lacks.

declare module "*.css";

interface Window {
  trustedTypes?: {
    // The result is a TrustedScriptURL, which the DOM library types as a string.
    createPolicy(
      name: string,
      rules: { createScriptURL: () => string },
    ): { createScriptURL(input: string): string };
  };
}
