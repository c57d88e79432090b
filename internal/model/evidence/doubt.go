package evidence

import "github.com/blackwatch-dev/blackwatch/internal/model"

// A Doubt is why the apiserver does not show that a controller's silence is its own.
type Doubt = model.Doubt
