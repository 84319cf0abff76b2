"""Sums over the paths of a PyTorch ReLU network."""

from sumbound.nets.capacity.bounds import Bound as Bound
from sumbound.nets.capacity.comparison import Comparison as Comparison
from sumbound.nets.capacity.comparison import compare as compare
from sumbound.nets.capacity.flows import flows as flows
from sumbound.nets.capacity.matrix_norms import operator_norms as operator_norms
from sumbound.nets.capacity.matrix_norms import product_norms as product_norms
from sumbound.nets.capacity.measurement import Measurement as Measurement
from sumbound.nets.capacity.measuring import measure as measure
from sumbound.nets.capacity.path_norms import ln_lipschitz as ln_lipschitz
from sumbound.nets.capacity.path_norms import ln_path_metric as ln_path_metric
from sumbound.nets.capacity.path_norms import ln_path_norm as ln_path_norm
from sumbound.nets.capacity.path_norms import ln_phi as ln_phi
from sumbound.nets.compression.network import Compressed as Compressed
from sumbound.nets.compression.network import load as load
from sumbound.nets.compression.sampling import Sample as Sample
from sumbound.nets.compression.sampling import sample as sample
from sumbound.nets.graph import Graph as Graph
from sumbound.nets.graph import Obstacle as Obstacle
from sumbound.nets.graph import Rule as Rule
from sumbound.nets.graph import record as record
from sumbound.nets.graph import register_rule as register_rule
from sumbound.nets.graph import translates as translates
from sumbound.nets.inputs.datasets import Preprocessing as Preprocessing
from sumbound.nets.inputs.datasets import load_data as load_data
from sumbound.nets.inputs.models import load_model as load_model
