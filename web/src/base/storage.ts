// Versioned records in the browser's local storage. What a newer page wrote is never written over.

const version = 1;

export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null;
}

function parse(key: string): Fields | undefined {
  try {
    const value: unknown = JSON.parse(localStorage.getItem(key) ?? "null");
    return isFields(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

// Undefined if the record is absent, damaged or of another version.
export function load(key: string): Fields | undefined {
  const record = parse(key);
  return record?.version === version ? record : undefined;
}

// False if the storage is full or forbidden, or holds a newer record there.
export function save(key: string, record: object): boolean {
  if (Number(parse(key)?.version) > version) {
    return false;
  }
  try {
    localStorage.setItem(key, JSON.stringify({ ...record, version }));
    return true;
  } catch {
    return false;
  }
}

export function storedKeys(prefix: string): string[] {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  } catch {
    return [];
  }
}

export function erase(key: string): void {
  if (load(key)) {
    localStorage.removeItem(key);
  }
}
