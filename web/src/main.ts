// Starts the dashboard.
document.addEventListener("DOMContentLoaded", () => document.body.append("Sluice is serving."));
export {};
