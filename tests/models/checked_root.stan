real checked_root(real x) {
  if (x < 0) {
    reject("no root of a negative number");
  }
  return sqrt(x);
}
