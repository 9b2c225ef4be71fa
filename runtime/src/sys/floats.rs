//! Arithmetic of the host's in the floating-point mode that Wasm needs.

use super::FloatMode;

/// Runs `action` in the standard floating-point mode, and then gives the thread its own mode back, also after a panic.
///
/// A library can make a thread flush subnormal numbers to zero or round another way. Wager's own results never depend
/// on that. This does the same for code of yours, such as the parsing of a guest's arguments.
///
/// ```
/// assert_eq!(wager::with_standard_floats(|| "0.1".parse::<f64>())?, 0.1);
/// # Ok::<(), wager::Error>(())
/// ```
pub fn with_standard_floats<T>(action: impl FnOnce() -> T) -> T {
    struct Restore(Option<FloatMode>);

    impl Drop for Restore {
        fn drop(&mut self) {
            if let Some(mode) = self.0 {
                mode.restore();
            }
        }
    }

    let _restore = Restore(FloatMode::make_standard());
    // The optimizer knows of no modes, and would be free to move arithmetic out of this stretch.
    std::hint::black_box(std::hint::black_box(action)())
}
