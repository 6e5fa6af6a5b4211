# The paper does not enter this benchmark, so this profile only has five seeds on each data set.
all: { seeds: 5 }
