//! Every request, beside its answer and the code that computes that answer on one shard.
//!
//! The modules are listed here in roughly the order in which training uses them.
//!
//! | Module | Its requests | What the shard then keeps |
//! |---|---|---|
//! | [`read`] | Find the usable rows, and summarise their targets | The usable rows, and their raw columns |
//! | [`profile`] | Describe each feature's values | Each categorical feature's codes |
//! | [`vocabulary`] | Tell prose from categories, and find the common terms | |
//! | [`bin`] | Bin the rows, and free the raw columns | The binned table, and each row's key |
//! | [`target`] | Describe the target, alone and by bin | |
//! | [`counts`] | Count rows, to choose validation sets and folds | |
//! | [`run`] | Start and end a run of boosting | The run's sets of rows |
//! | [`scores`] | Evaluate, change, save and predict from the raw scores | The raw scores and gradients |
//! | [`survival`] | Sum the risk sets of the Cox loss | |
//! | [`text_features`] | Sum the gradients of words and tags | |
//! | [`columns`] | Encode categories, and gather the columns that trees split on | The bins of the run's rows |
//! | [`sampled_tree`] | Grow one tree on a sample, and add it to the raw scores | The ranks of categories, and each
//! row's leaf |
//! | [`vector_tree`] | Grow one such tree for all the outputs | A projection of their gradients |
//! | [`tree`] | Grow one tree from histograms, and add it to the raw scores | The rows of each leaf |
//! | [`line_search`] | Find leaf values that a Newton step cannot | |
//! | [`residuals`] | Sum the residuals of rows that may belong to one entity | |
//! | [`neighbours`] | Find rows that are nearly the same, and group the rows by entity | Each row's group |
//! | [`hybrid`] | Sketch pairs of features, sample rows, and score members that are not trees | |
//! | [`blend`] | Combine the raw scores of several runs | The combined raw scores |
//! | [`trend`] | Measure how the validation rows' errors drift with time | |
//! | [`validation_sample`] | Sample the validation rows, to calibrate intervals | |

pub mod bin;
pub mod blend;
pub mod columns;
pub mod counts;
pub mod hybrid;
pub mod line_search;
pub mod maps;
pub mod neighbours;
pub mod profile;
pub mod read;
pub(crate) mod request;
pub mod residuals;
pub mod run;
pub mod sampled_tree;
pub mod scores;
pub mod survival;
pub mod target;
pub mod text_features;
pub mod tree;
pub mod trend;
pub mod validation_sample;
pub mod vector_tree;
pub mod vocabulary;
