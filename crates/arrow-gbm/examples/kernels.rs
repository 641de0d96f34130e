//! Prints the time of each kernel.

fn main() -> arrow_gbm::Result<()> {
    arrow_gbm::kernel_benchmarks::run()
}
